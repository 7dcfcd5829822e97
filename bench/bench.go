package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
)

// timeLimit bounds every wait.
const timeLimit = 5 * time.Minute

// bench is what the rows share. All its files are in dir, and it ends the processes that it starts.
type bench struct {
	ctx         context.Context
	runs        int
	dir, binary string
	installer   install.Installer
	// undo is run, last first, when a row ends.
	undo []func()
}

func newBench(ctx context.Context, runs int, binary string) (*bench, error) {
	folders, err := home.Find()
	if err != nil {
		return nil, err
	}
	b := &bench{ctx: ctx, runs: runs, binary: binary, installer: install.Installer{Cache: folders.Cache}}
	if b.dir, err = os.MkdirTemp("", "longhaul-bench-"); err != nil {
		return nil, err
	}
	if binary == "" {
		b.binary = filepath.Join(b.dir, "longhaul")
		if _, err = b.run([]string{"CGO_ENABLED=0"}, "go", "build", "-o", b.binary, "github.com/longhaul-tests/longhaul/cmd/longhaul"); err != nil {
			b.close()
		}
	}
	return b, err
}

func (b *bench) close() { _ = os.RemoveAll(b.dir) }

func (b *bench) atEnd(undo func()) { b.undo = append(b.undo, undo) }

func (b *bench) endRow() {
	for _, undo := range slices.Backward(b.undo) {
		undo()
	}
	b.undo = nil
}

func (b *bench) folder() (string, error) { return os.MkdirTemp(b.dir, "") }

// process is one that the benchmark started.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
	began          time.Time
	// ended closes once err and took are set.
	ended chan struct{}
	err   error
	took  time.Duration
}

// spawn starts a process, with none of the caller's settings for longhaul or Temporal.
func (b *bench) spawn(env []string, argv ...string) (*process, error) {
	p := &process{Cmd: exec.Command(argv[0], argv[1:]...), ended: make(chan struct{}), began: time.Now()}
	p.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "TEMPORAL_") || strings.HasPrefix(entry, "LONGHAUL_") || strings.HasPrefix(entry, "TEST_OUTPUT_JSON=")
	})
	p.Env = append(append(p.Env, "TEMPORAL_VERSION_CHECK_DISABLED=1", "TEMPORAL_CONFIG_FILE="+filepath.Join(b.dir, "none.toml")), env...)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	// A Ctrl-C reaches only the benchmark, which ends things in order.
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		if p.err = p.Wait(); p.err != nil {
			p.err = fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), p.err, p.stderr.Bytes()[max(p.stderr.Len()-1000, 0):])
		}
		p.took = time.Since(p.began)
	}()
	b.atEnd(p.kill)
	return p, nil
}

func (p *process) kill() {
	_ = p.Process.Kill() // It may have ended.
	<-p.ended
}

// finished is a process that has ended well.
type finished struct {
	stdout []byte
	// figures has its seconds, cpu_s, peak_mb and own_mb.
	figures
}

func (b *bench) run(env []string, argv ...string) (finished, error) {
	p, err := b.spawn(env, argv...)
	if err != nil {
		return finished{}, err
	}
	return b.await(p)
}

// await reads the peak of memory as the process runs: the one reported at its end
// includes the benchmark's own, from before the exec.
func (b *bench) await(p *process) (finished, error) {
	for peak, own, ticks := 0.0, 0.0, time.Tick(50*time.Millisecond); ; {
		select {
		case <-b.ctx.Done():
			return finished{}, b.ctx.Err()
		case <-ticks:
			peak, own = max(peak, p.memoryMB("VmHWM")), max(own, p.memoryMB("RssAnon"))
		case <-p.ended:
			cpu := p.ProcessState.UserTime() + p.ProcessState.SystemTime()
			return finished{p.stdout.Bytes(), figures{"seconds": p.took.Seconds(), "cpu_s": cpu.Seconds(), "peak_mb": peak, "own_mb": own}}, p.err
		}
	}
}

// memoryMB reads a field of the process's status. It gives 0 once that has ended.
func (p *process) memoryMB(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, value, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, _ = fmt.Sscan(value, &kib)
	return kib * 1024 / 1e6
}

// cpuSeconds is what a running process has used, to the nanosecond.
func (p *process) cpuSeconds() (seconds float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread)
		var nanoseconds float64
		_, _ = fmt.Sscan(string(stat), &nanoseconds)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

func (b *bench) until(what string, every time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(b.ctx, timeLimit)
	defer cancel()
	if err := poll.Until(ctx, every, func() (bool, error) { return done(), nil }); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}
