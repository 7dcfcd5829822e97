package load

import (
	"context"
	"errors"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// fakePlace has a helper that sends nothing and takes no time. It acts out the load's Args, each once, in however many processes.
var fakePlace = place{
	helper:  "__fake_generator",
	prepare: func(context.Context, machine.Host, machine.Run, *driver.Job) error { return nil },
	silence: func(tool.Tool) time.Duration { return 3 * time.Second },
}

var fakeStart = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func init() {
	places["fake"] = fakePlace
	driver.Serve(fakePlace.helper, func(_ context.Context, job driver.Job, out *driver.SampleWriter) error {
		for i, act := range job.Config.Args {
			if done := out.Folder.Path("act-" + strconv.Itoa(i)); !disk.Exists(done) {
				if err := errors.Join(disk.WriteJSON(done, act), perform(act, out)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func perform(act string, out *driver.SampleWriter) error {
	at := out.Last.To
	write := func(s series.Sample) error {
		s.Source, s.Line = "a", out.Last.Line+1
		return out.Write(s)
	}
	tenSeconds := func(failures int64) (err error) {
		for from := at; from < at+10_000; from += 1000 {
			counts := series.Counts{Requests: 10, Failures: failures}
			err = errors.Join(err, write(series.Sample{Kind: series.Second, From: from, To: from + 1000, Counts: counts}))
		}
		return err
	}
	switch act {
	case "choose nodes":
		return write(series.Sample{Kind: series.Nodes, Nodes: []series.Node{{ID: "a"}}})
	case "leave the nodes":
		return write(series.Sample{Kind: series.Over, Final: true})
	case "begin":
		return write(series.Sample{Kind: series.Begin, Start: fakeStart})
	case "send":
		return tenSeconds(0)
	case "send in vain":
		return tenSeconds(10)
	case "be away":
		out.Last.To += 10_000
	case "end":
		return write(series.Sample{Kind: series.End, From: at, To: at})
	case "write half a line":
		return disk.Append(out.Folder.Samples(), []byte(`{"kind": "second", "requests": 1000`))
	case "die":
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Minute)
	case "freeze":
		time.Sleep(time.Minute)
	case "exit":
		os.Exit(0)
	case "crash":
		return errors.New("out of order")
	case "give a verdict":
		return verdict.New(result.ExitCluster, "no pods")
	}
	return nil
}

// newLoad gives a machine with a run, and the input for a load in it.
func newLoad(t *testing.T, config step.Load) (machine.Host, protocol.CollectInput) {
	host := machine.Host{Home: home.Home{Dir: t.TempDir(), Cache: t.TempDir()}}
	root, err := host.Home.Workspaces()
	require.NoError(t, err)
	workspace := machine.NewWorkspace(root, "run", 1)
	require.NoError(t, workspace.Create())
	t.Cleanup(func() { assert.NoError(t, workspace.Remove(context.Background())) })
	env := step.Env{RunID: "run", Attempt: 1, Results: t.TempDir(), Workspace: string(workspace)}
	return host, protocol.CollectInput{Call: protocol.Call[step.Load]{Env: env, StepID: "load", Config: config}}
}

func acting(duration time.Duration, acts ...string) step.Load {
	return step.Load{Tool: tool.Default, On: "fake", Duration: step.Duration(duration), Args: acts}
}

// collectAll does as the step's workflow.
func collectAll(t *testing.T, host machine.Host, in protocol.CollectInput) (collected protocol.Collected, err error) {
	for err == nil && !collected.Ended {
		in.Chunk++
		collected, err = Collect(t.Context(), host, in)
	}
	return collected, err
}
