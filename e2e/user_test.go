package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/result"
)

// patience bounds every wait. No test depends on how much of it is used.
const patience = 3 * time.Minute

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// user is somebody with an installation of their own, in a folder outside the
// checkout. When the test ends, nothing of theirs may be left within 30 seconds.
type user struct {
	t         *testing.T
	dir, home string
	env       []string
	// prefix is put before the binary, to run it under another program.
	prefix []string
}

func newUser(t *testing.T) *user {
	u := &user{t: t, dir: t.TempDir(), home: t.TempDir()}
	u.env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "TEMPORAL_") || strings.HasPrefix(entry, "LONGHAUL_") || strings.HasPrefix(entry, "TEST_OUTPUT_JSON=") || strings.HasPrefix(entry, "CI=")
	})
	u.setenv("LONGHAUL_HOME="+u.home, "LONGHAUL_CACHE="+cache, "LONGHAUL_TEMPORAL="+need(t, temporalCLI),
		"TEMPORAL_CONFIG_FILE="+filepath.Join(u.home, "none.toml"), "TEMPORAL_VERSION_CHECK_DISABLED=1")
	// A worker of Ray 2.54 may crash as it adds to its environment (Ray's pull request 61281). With these it adds less.
	u.setenv("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=0", "OMP_NUM_THREADS=1")
	t.Cleanup(u.checkNothingIsLeft)
	return u
}

func (u *user) setenv(entries ...string) { u.env = append(u.env, entries...) }

func (u *user) checkNothingIsLeft() {
	if !u.t.Failed() {
		assert.EventuallyWithT(u.t, func(c *assert.CollectT) {
			// With no client left, the embedded server would idle for 12 s. Other tests see it end by itself.
			keepers := u.processes("embedded/server/temporal")
			if len(keepers) > 0 && len(u.processes("")) == len(keepers)+len(u.processes("start-dev")) {
				for pid := range keepers {
					_ = syscall.Kill(pid, syscall.SIGTERM)
				}
			}
			assert.Empty(c, u.processes(""))
		}, 30*time.Second, 500*time.Millisecond, "processes are left")
		workers, _ := filepath.Glob(filepath.Join(u.home, "embedded", "runs", "*"))
		assert.Empty(u.t, append(u.workspaces(), workers...))
	}
	for pid := range u.processes("") {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (u *user) workspaces() []string {
	found, _ := filepath.Glob(filepath.Join(u.home, "work", "[^.]*"))
	return found
}

// processes gives the command lines of the processes that this user started, by
// their ids, if they contain a text.
func (u *user) processes(containing string) map[int]string {
	found := map[int]string{}
	all, _ := process.Processes()
	for _, p := range all {
		if env, _ := p.Environ(); slices.Contains(env, "LONGHAUL_HOME="+u.home) {
			if line, _ := p.Cmdline(); strings.Contains(line, containing) {
				found[int(p.Pid)] = line
			}
		}
	}
	return found
}

// signal waits for one of the user's processes, sends it a signal, and gives its id.
func (u *user) signal(containing string, s syscall.Signal) (pid int) {
	u.t.Helper()
	eventually(u.t, containing+" runs", func() bool {
		for pid = range u.processes(containing) {
			break
		}
		return pid != 0
	})
	require.NoError(u.t, syscall.Kill(pid, s))
	if s == syscall.SIGKILL {
		eventually(u.t, containing+" is gone", func() bool { return u.processes(containing)[pid] == "" })
	}
	return pid
}

// pauseWorker stops the embedded worker, and the command that follows its run, which would soon replace it.
func (u *user) pauseWorker(follower *call) (resume func()) {
	follower.signal(syscall.SIGSTOP)
	worker := u.signal("--embedded-run", syscall.SIGSTOP)
	return func() {
		require.NoError(u.t, syscall.Kill(worker, syscall.SIGCONT))
		follower.signal(syscall.SIGCONT)
	}
}

func (u *user) write(name, format string, args ...any) string {
	path := filepath.Join(u.dir, name)
	require.NoError(u.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(u.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644))
	return name
}

func (u *user) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(u.dir, name))
	return string(content)
}

// stored gives result.json, or an empty record if there is none yet.
func (u *user) stored(id string) (record result.Record) {
	if content, err := os.ReadFile(filepath.Join(u.home, "results", home.FolderName(id), "result.json")); err == nil {
		require.NoError(u.t, json.Unmarshal(content, &record))
	}
	return record
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// call is one command.
type call struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	ended          chan struct{}
	// awaited says that a failure of its own would have shown its output.
	awaited bool
}

func (u *user) spawn(argv ...string) *call {
	c := &call{t: u.t, cmd: exec.Command(argv[0], argv[1:]...), ended: make(chan struct{})}
	c.cmd.Dir, c.cmd.Env, c.cmd.Stdout, c.cmd.Stderr = u.dir, u.env, &c.stdout, &c.stderr
	require.NoError(u.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait()
		close(c.ended)
	}()
	u.t.Cleanup(func() {
		if u.t.Failed() && !c.awaited {
			u.t.Logf("%v had printed:\n%s", c.cmd.Args, &c.stderr)
		}
	})
	return c
}

func (u *user) start(args ...string) *call {
	return u.spawn(slices.Concat(u.prefix, []string{binary}, args)...)
}

// expect runs a command, and requires its exit code.
func (u *user) expect(code int, args ...string) *call {
	u.t.Helper()
	return u.start(args...).exits(code)
}

// verdict runs a command with --json, and requires its exit code.
func (u *user) verdict(code int, args ...string) result.Record {
	u.t.Helper()
	return u.expect(code, append(args, "--json")...).record()
}

func (c *call) ends() *call {
	c.t.Helper()
	c.awaited = true
	select {
	case <-c.ended:
	case <-time.After(2 * patience):
		require.Fail(c.t, "the command does not end", "%v\n%s", c.cmd.Args, &c.stderr)
	}
	return c
}

func (c *call) exits(code int) *call {
	c.t.Helper()
	require.Equal(c.t, code, c.ends().cmd.ProcessState.ExitCode(), "%v\n%s\n%s", c.cmd.Args, &c.stderr, &c.stdout)
	return c
}

func (c *call) signal(s syscall.Signal) *call {
	require.NoError(c.t, c.cmd.Process.Signal(s))
	return c
}

func (c *call) record() (record result.Record) {
	c.t.Helper()
	require.NoError(c.t, json.Unmarshal([]byte(c.stdout.String()), &record))
	return record
}

func stepOf(record result.Record, id string) result.Step {
	if i := slices.IndexFunc(record.Steps, func(s result.Step) bool { return s.ID == id }); i >= 0 {
		return record.Steps[i]
	}
	return result.Step{}
}

func metric(t *testing.T, record result.Record, id, name string) float64 {
	t.Helper()
	value, ok := stepOf(record, id).Metrics[name].(float64)
	require.True(t, ok, "%s has no %s: %+v", id, name, record)
	return value
}
