package report

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

var pages = flag.String("pages", "", "keep the pages and their screenshots in this `folder`")

const day = 24 * 3600

func keep(t *testing.T, page string) (path string) {
	path = filepath.Join(cmp.Or(*pages, t.TempDir()), t.Name()+".html")
	require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
	return path
}

// screenshot opens a page in a Chromium that can resolve no name.
func screenshot(t *testing.T, page string, width, height int) image.Image {
	path := keep(t, page)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	args := []string{
		"--headless", "--disable-gpu", "--hide-scrollbars",
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--blink-settings=preferredColorScheme=1",
		"--user-data-dir=" + t.TempDir(), fmt.Sprintf("--window-size=%d,%d", width, height), "--screenshot=" + path + ".png",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // As root it does not start otherwise.
	}
	output, err := exec.CommandContext(ctx, need(t, "chromium"), append(args, "file://"+path)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	content, err := os.Open(path + ".png")
	require.NoError(t, err)
	defer func() { _ = content.Close() }()
	picture, err := png.Decode(content)
	require.NoError(t, err)
	return picture
}

// redBars gives the top of each upright line of the page's red that is at least so tall.
func redBars(picture image.Image, tall int) (tops []image.Point) {
	for x := range picture.Bounds().Dx() {
		for y, run := 0, 0; y < picture.Bounds().Dy(); y++ {
			if r, g, b, _ := picture.At(x, y).RGBA(); r>>8 < 180 || g>>8 > 70 || b>>8 > 70 {
				run = 0
			} else if run++; run == tall {
				tops = append(tops, image.Pt(x, y-tall+1))
			}
		}
	}
	return tops
}

// The service freezes, so that no request fails, and nothing else on the page is red.
func TestADaysPageShowsAOneSecondOutageInChromium(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.series("run", 1, "traffic", steady(t, began, day, func(at int, l *line) {
		if at == day*3/4+17 {
			l.Requests, l.OutageMS, l.Latency = 0, 1000, ""
		}
	}))
	page := f.render(HTML, ended("run", 0, day))
	assert.Contains(t, page, "By the second: the longest outage, at 18h0m17s")

	// The window ends above the close-up. The plot reaches from 109 to 1191.
	bars := redBars(screenshot(t, page, 1280, 850), 12)
	require.NotEmpty(t, bars)
	for _, top := range bars {
		assert.InDelta(t, 109+(1191-109)*3/4, top.X, 4)
	}
}

func TestTheBusiestDayStaysUnderTwoMegabytes(t *testing.T) {
	t.Parallel()
	f, record, random := newFixture(t), ended("run", 41, day), rand.New(rand.NewPCG(1, 2))
	record.Steps[0].Metrics["failures"] = 1e6
	for i := range day / 30 {
		record.Faults = append(record.Faults, fault(i+1, float64(30*i), 5+random.Float64()*20, random.Int64N(400)))
	}
	var latencies []string
	for i := range 50 {
		latencies = append(latencies, latencyOf(t, time.Duration(i+1)*time.Millisecond, time.Duration(i*i+1)*time.Millisecond))
	}
	f.series("run", 1, "traffic", steady(t, began, day, func(at int, l *line) {
		l.Requests, l.Failures, l.Retries, l.Latency = 500+random.Int64N(500), random.Int64N(20), random.Int64N(50), latencies[random.IntN(len(latencies))]
		if at%3 == 0 {
			l.OutageMS = 1000 + random.Int64N(900)
		} else if at%50 == 1 {
			l.Kind = "torn"
		}
	}))
	for i := range 40 {
		record.Steps = append(record.Steps, result.Step{ID: fmt.Sprint("side", i), Kind: "load", Status: result.Passed, Attempt: 1, StartedAt: began, EndedAt: after(80)})
		f.series("run", 1, fmt.Sprint("side", i), steady(t, began, 80, nil))
	}
	record.Cluster = f.crowded(day, 5)
	page := f.render(HTML, record)
	keep(t, page)
	assert.Less(t, len(page), 2_000_000)
	assert.Contains(t, page, "Only the first 30 of 41 loads are plotted.")
	t.Log(len(page), "bytes")
}
