package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// probeTask does as its input says. With any other input it works until it is asked to stop.
var probeTask = reexec.Task[string, time.Duration]{Helper: "__probe", InputFile: "in.json", StopFile: "stop.json", OutputFile: "out.json"}

func init() { probeTask.Serve(probe) }

func probe(ctx context.Context, folder reexec.Folder[string, time.Duration], in string) error {
	switch in {
	case "fail":
		return errors.New("no luck")
	case "judge":
		return verdict.New(11, "the test is at fault")
	case "quit":
		return nil
	}
	fmt.Println(os.Getpid(), os.Getppid())
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	return poll.Until(ctx, 10*time.Millisecond, func() (bool, error) {
		if request, asked := folder.StopRequested(); asked {
			return true, folder.WriteOutput(request.Grace)
		}
		return false, nil
	})
}

// blow is a way in which a helper is lost.
type blow struct {
	shim   bool
	signal syscall.Signal
}

// testLauncher can also strike what it has started.
type testLauncher interface {
	Launcher
	strike(t *testing.T, p proc.Process, b blow)
}

type realLauncher struct{ Run }

func (realLauncher) strike(t *testing.T, p proc.Process, b blow) {
	var helper, shim int
	require.Eventually(t, func() bool {
		_, err := fmt.Sscan(disk.LastLine(p.Output()), &helper, &shim)
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, syscall.Kill(map[bool]int{false: helper, true: shim}[b.shim], b.signal))
}

// fakeLauncher starts no process. It spells out the files that a shim and a helper of the
// release 6ac1944 write and read, so a change to those fails the contract here.
type fakeLauncher struct {
	Run
	blows sync.Map
}

func (l *fakeLauncher) strike(_ *testing.T, p proc.Process, b blow) { l.blows.Store(p, b) }

func (l *fakeLauncher) StartHelper(ctx context.Context, p proc.Process, _, dir string) error {
	file := func(name string) string { return filepath.Join(string(p), name) }
	if l.Processes().Closed() {
		return proc.ErrClosed
	}
	return poll.Until(ctx, time.Millisecond, func() (bool, error) {
		lock, err := disk.TryLock(file("lock"))
		if lock == nil {
			return disk.Exists(file("started")), err
		}
		if disk.Exists(file("started")) {
			return true, lock.Close()
		}
		put(file("spec.json"), `{"lease": 3600000000000}`)
		put(file("started"), `{}`)
		go func() {
			defer func() { _ = lock.Close() }()
			if exit := l.play(p, dir); exit != "" {
				put(file("exit.json"), exit)
			}
		}()
		return true, nil
	})
}

// play gives the record of the end, or none if the shim was killed.
func (l *fakeLauncher) play(p proc.Process, dir string) string {
	for ; ; time.Sleep(time.Millisecond) {
		var in string
		var stop struct{ Grace int64 }
		_, _ = disk.ReadJSON(filepath.Join(dir, "in.json"), &in)
		asked, _ := disk.ReadJSON(filepath.Join(dir, "stop.json"), &stop)
		switch struck, _ := l.blows.Load(p); {
		case disk.Exists(filepath.Join(string(p), "stop.json")), l.Processes().Closed():
			return `{"code": -1, "signal": "SIGTERM", "stopped": true}`
		case struck == blow{true, syscall.SIGKILL}:
			return ""
		case struck == blow{true, syscall.SIGTERM}:
			return `{"code": -1, "signal": "SIGTERM", "interrupted": true}`
		case struck != nil:
			return `{"code": -1, "signal": "SIGKILL"}`
		case in == "fail":
			put(p.Output(), "no luck\n")
			return `{"code": 1}`
		case in == "judge":
			put(filepath.Join(dir, "failure.json"), `{"code": 11, "reason": "the test is at fault"}`)
			return `{"code": 1}`
		case in == "quit":
			return `{"code": 0}`
		case asked:
			put(filepath.Join(dir, "out.json"), fmt.Sprint(stop.Grace))
			return `{"code": 0}`
		}
	}
}

func put(path, content string) { _ = disk.Replace(path, []byte(content), disk.Private) }

// supervised is one helper under test.
type supervised struct {
	Supervisor
	t        *testing.T
	launcher testLauncher
	folder   reexec.Folder[string, time.Duration]
}

// ensureTwice acts as two workers at once.
func (s supervised) ensureTwice() {
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() { assert.NoError(s.t, s.Ensure(s.t.Context())) })
	}
	both.Wait()
}

func (s supervised) awaitEnd() {
	require.Eventually(s.t, func() bool { status, _ := s.Status(); return status.Phase > proc.Running }, time.Minute, 5*time.Millisecond)
}

func (s supervised) lose(b blow) {
	status, err := s.Status()
	require.NoError(s.t, err)
	require.Equal(s.t, proc.Running, status.Phase)
	s.launcher.strike(s.t, status.Process, b)
	s.awaitEnd()
}

// end gives the error with which Ensure finally answers.
func (s supervised) end() error {
	return poll.Policy{Every: 5 * time.Millisecond, Within: time.Minute}.Until(s.t.Context(), func(ctx context.Context) (bool, error) {
		return false, s.Ensure(ctx)
	})
}

func (s supervised) assertVerdict(code int, reason string) {
	gotCode, gotReason := verdict.Of(s.end())
	assert.Equal(s.t, code, gotCode)
	assert.Equal(s.t, reason, gotReason)
}

func (s supervised) assertProcesses(want ...string) {
	var names []string
	for _, p := range s.Processes() {
		names = append(names, filepath.Base(string(p)))
	}
	assert.Equal(s.t, want, names)
}

var supervisorContract = map[string]func(*testing.T, supervised){
	"each loss brings one successor": func(_ *testing.T, s supervised) {
		for _, b := range []blow{{true, syscall.SIGKILL}, {true, syscall.SIGTERM}, {false, syscall.SIGKILL}} {
			s.ensureTwice()
			s.lose(b)
		}
		s.ensureTwice()
		s.assertProcesses("probe", "probe+1", "probe+2", "probe+3")
	},
	"restarts are bounded": func(_ *testing.T, s supervised) {
		s.Numbered, s.MaxRestarts = true, 1
		for range 2 {
			s.ensureTwice()
			s.lose(blow{false, syscall.SIGKILL})
		}
		s.assertVerdict(16, "the probe was lost 2 times")
		s.assertProcesses("probe.1", "probe.2")
	},
	"work that must not be done twice": func(_ *testing.T, s supervised) {
		s.MaxRestarts = 0
		s.ensureTwice()
		s.lose(blow{true, syscall.SIGKILL})
		s.assertVerdict(16, "the probe was lost: its keeper was killed, or the machine restarted")
		s.assertProcesses("probe")
	},
	"its own failure": func(t *testing.T, s supervised) {
		s.FailureCode = 14
		require.NoError(t, s.folder.WriteInput("fail"))
		s.assertVerdict(14, "the probe exited with 1: no luck")
		s.assertProcesses("probe")
	},
	"its own verdict": func(t *testing.T, s supervised) {
		require.NoError(t, s.folder.WriteInput("judge"))
		s.assertVerdict(11, "the test is at fault")
	},
	"an end with no output": func(t *testing.T, s supervised) {
		require.NoError(t, s.folder.WriteInput("quit"))
		s.assertVerdict(16, "the probe exited with 0")
	},
	"a request to stop holds for a successor, and only gets shorter": func(t *testing.T, s supervised) {
		s.ensureTwice()
		s.lose(blow{false, syscall.SIGKILL})
		for _, grace := range []time.Duration{time.Minute, time.Second, time.Hour} {
			require.NoError(t, s.folder.RequestStop(grace))
		}
		require.NoError(t, s.Ensure(t.Context()))
		s.awaitEnd()
		out, done, err := Poll(t.Context(), s.Supervisor, s.folder)
		require.NoError(t, err)
		assert.True(t, done)
		assert.Equal(t, time.Second, out)
	},
	"a restart that one worker began is finished by the next": func(t *testing.T, s supervised) {
		s.ensureTwice()
		dying, died := s.Supervisor, errors.New("the worker died")
		dying.Stalled = func(Status) bool { return true }
		dying.Prepare = func(context.Context, bool) error { return died }
		require.ErrorIs(t, dying.Ensure(t.Context()), died)
		var prepared atomic.Bool
		s.Prepare = func(_ context.Context, restart bool) error {
			before, err := s.Processes()[0].State()
			prepared.Store(restart && before.Exit.Stopped)
			return err
		}
		s.ensureTwice()
		assert.True(t, prepared.Load(), "it is prepared after the end of the one before")
		s.assertProcesses("probe", "probe+1")
	},
	"a stop is final": func(t *testing.T, s supervised) {
		s.ensureTwice()
		require.NoError(t, s.Stop(t.Context(), 0))
		require.ErrorIs(t, s.Ensure(t.Context()), proc.ErrClosed)
		s.assertProcesses("probe")
	},
	"a stop is final for one that was lost": func(t *testing.T, s supervised) {
		s.ensureTwice()
		s.lose(blow{true, syscall.SIGKILL})
		require.NoError(t, s.Stop(t.Context(), 0))
		require.ErrorIs(t, s.end(), proc.ErrClosed)
	},
	"nothing starts after the cleanup": func(t *testing.T, s supervised) {
		s.ensureTwice()
		s.lose(blow{false, syscall.SIGKILL})
		require.NoError(t, s.Run.Processes().Close(t.Context()))
		require.ErrorIs(t, s.Ensure(t.Context()), proc.ErrClosed)
	},
}

func newSupervised(t *testing.T, cache string, launch func(Run) testLauncher) supervised {
	run := Run{Workspace: Workspace(filepath.Join(t.TempDir(), "run")), cache: cache}
	require.NoError(t, run.Create())
	t.Cleanup(func() { assert.NoError(t, run.Remove(context.Background())) })
	launcher, folder := launch(run), probeTask.At(t.TempDir())
	require.NoError(t, folder.WriteInput("work"))
	return supervised{Supervisor{Run: launcher, Name: "probe", What: "the probe", Task: folder.Mailbox, MaxRestarts: 5}, t, launcher, folder}
}

func launchFake(run Run) testLauncher { return &fakeLauncher{Run: run} }
func launchReal(run Run) testLauncher { return realLauncher{run} }

func TestTheSupervisorKeepsItsContract(t *testing.T) {
	cache := t.TempDir()
	for kind, launch := range map[string]func(Run) testLauncher{"fake": launchFake, "real": launchReal} {
		for name, check := range supervisorContract {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				check(t, newSupervised(t, cache, launch))
			})
		}
	}
}

func TestALeaseThatRanOutIsALossButADeadlineIsTheEnd(t *testing.T) {
	for spec, code := range map[string]int{`{"lease": 1}`: 0, `{"deadline": "2020-01-01T00:00:00Z"}`: result.ExitInfraTimeout} {
		s := newSupervised(t, "", launchFake)
		first := string(s.Processes()[0])
		require.NoError(t, disk.Mkdir(first))
		put(filepath.Join(first, "spec.json"), spec)
		put(filepath.Join(first, "exit.json"), `{"code": -1, "signal": "SIGTERM", "expired": true}`)
		got, reason := verdict.Of(s.Ensure(t.Context()))
		assert.Equal(t, code, got, reason)
	}
}
