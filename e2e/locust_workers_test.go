package e2e

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	locustdriver "github.com/longhaul-tests/longhaul/internal/load/locust"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

// swarm is a master and two workers, started as in pods but as local processes.
type swarm struct {
	config  step.Load
	master  *call
	workers []*call
}

func startSwarm(u *user, url, code string, duration step.Duration) *swarm {
	config := step.Load{Tool: "locust", Locustfile: "users.py", Users: 4, Duration: duration, MaxUnmeasured: step.Duration(time.Minute)}
	config.URL, config.RequestTimeout = step.URL(url), step.Duration(time.Second)
	config.Outline(&step.Outline{})
	u.write("users.py", "%s", locustImports+code)
	job, paths := driver.Job{Config: config, Files: u.dir}, driver.Paths{Settings: "job.json", Stop: "finish.json", Scratch: "own"}
	job.Config.Workers = 2
	master, worker := locustdriver.Driver{}.Leader(job, paths), locustdriver.Driver{}.Follower(job, paths, "127.0.0.1")
	files, err := locustdriver.Driver{}.Files(job)
	require.NoError(u.t, err)
	files["job.json"] = master.Settings
	for name, content := range files {
		require.NoError(u.t, os.WriteFile(filepath.Join(u.dir, name), content, 0o600))
	}
	command := []string{"env"}
	for name, value := range master.Env {
		command = append(command, name+"="+value)
	}
	start := func(args []string, more ...string) *call {
		argv := append(append(append([]string{}, command...), need(u.t, locust)), append(args, more...)...)
		return u.spawn(argv...)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(u.t, err)
	_, port, _ := net.SplitHostPort(free.Addr().String())
	require.NoError(u.t, free.Close())

	s := &swarm{config: config, master: start(master.Args, "--master-bind-host=127.0.0.1", "--master-bind-port="+port)}
	for range 2 {
		s.workers = append(s.workers, start(worker.Args, "--master-port="+port))
	}
	u.t.Cleanup(func() {
		for _, process := range append(s.workers, s.master) {
			_ = process.cmd.Process.Kill()
			<-process.ended
		}
	})
	return s
}

// tally folds what the master has printed so far.
func (s *swarm) tally() *series.Aggregator {
	tally := &series.Aggregator{}
	for line := range strings.Lines(s.master.stdout.String()) {
		var sample series.Sample
		if _, text, _ := strings.Cut(line, " "); driver.IsSample(line) && json.Unmarshal([]byte(text), &sample) == nil {
			tally.Add(s.config, sample)
		}
	}
	return tally
}

func TestLocustfilesOnAMasterAndWorkers(t *testing.T) {
	defer light(t)()
	shared := newLocustUser(t)
	for name, fatal := range map[string]string{
		"a raise in catch_response":    "",
		"a shape that pauses and ends": "",
		"a host that is not HTTP":      "",
		"users that die":               "of 4 Locust users died, with KeyError",
		"users that hang":              "2 of 4 Locust users had waited",
		"an exit code when quitting":   "set process_exit_code to 3",
		"an exit code from a task":     "set process_exit_code to 4",
		"a stop of the test":           "ended the test before the window did",
	} {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			c, duration := locustfileCases[name], step.Duration(3*time.Second)
			if strings.Contains(c.fields, "forever") {
				duration = step.Forever
			}
			url, served := serveAs(t, shop)
			s := startSwarm(shared.in(t), url, c.code, duration)
			if fatal != "" {
				eventually(t, "the load fails or ends", func() bool { return s.tally().Fatal != "" || s.tally().Ended })
				assert.Contains(t, s.tally().Fatal, fatal)
				return
			}
			s.master.exits(0)
			tally := s.tally()
			require.True(t, tally.Ended)
			assert.Empty(t, tally.Fatal)
			assert.Equal(t, c.exit != 0, tally.Window.Failures > 0)
			if c.check != nil {
				c.check(t, loadResult{tally.Metrics(s.config), tally.Window.Errors}, float64(served.Load()))
			}
		})
	}

	// The exit code tells the relay whether new pods would help.
	t.Run("a syntax error", func(t *testing.T) {
		defer light(t)()
		s := startSwarm(shared.in(t), deadURL(t), "def", step.Forever)
		s.master.exits(locustdriver.ExitLocustfile)
		s.workers[0].exits(locustdriver.ExitLocustfile)
	})
	t.Run("a worker that is terminated", func(t *testing.T) {
		defer light(t)()
		url, _ := serveAs(t, shop)
		s := startSwarm(shared.in(t), url, plainShopper, step.Forever)
		eventually(t, "both workers report", func() bool { return s.tally().Window.Requests > 0 })
		for _, worker := range s.workers {
			worker.signal(syscall.SIGTERM).exits(128 + int(syscall.SIGTERM))
		}
		assert.Empty(t, s.tally().Fatal)
	})
}
