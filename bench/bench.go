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

// failure unwinds a row that cannot be measured, as t.Fatal does a test.
type failure struct{ error }

// check ends the row on an error. Only the row's own goroutine may call it.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// attempt gives the failure of work, if any, and undoes what that has started.
func (b *bench) attempt(work func()) (err error) {
	defer func() {
		for _, undo := range slices.Backward(b.undo) {
			undo()
		}
		b.undo = nil
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// setUp builds longhaul, unless a binary was given.
func (b *bench) setUp() {
	b.installer = install.Installer{Cache: must(home.Find()).Cache}
	b.dir = must(os.MkdirTemp("", "longhaul-bench-"))
	if b.binary == "" {
		b.binary = filepath.Join(b.dir, "longhaul")
		b.run([]string{"CGO_ENABLED=0"}, "go", "build", "-o", b.binary, "github.com/longhaul-tests/longhaul/cmd/longhaul")
	}
}

func (b *bench) atEnd(undo func()) { b.undo = append(b.undo, undo) }

func (b *bench) folder() string { return must(os.MkdirTemp(b.dir, "")) }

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
func (b *bench) spawn(env []string, argv ...string) *process {
	p := &process{Cmd: exec.Command(argv[0], argv[1:]...), ended: make(chan struct{}), began: time.Now()}
	p.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "TEMPORAL_") || strings.HasPrefix(entry, "LONGHAUL_") || strings.HasPrefix(entry, "TEST_OUTPUT_JSON=")
	})
	p.Env = append(append(p.Env, "TEMPORAL_VERSION_CHECK_DISABLED=1", "TEMPORAL_CONFIG_FILE="+filepath.Join(b.dir, "none.toml")), env...)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	// A Ctrl-C reaches only the benchmark, which ends things in order.
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(p.Start())
	go func() {
		defer close(p.ended)
		if p.err = p.Wait(); p.err != nil {
			p.err = fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), p.err, p.stderr.Bytes()[max(p.stderr.Len()-1000, 0):])
		}
		p.took = time.Since(p.began)
	}()
	b.atEnd(p.kill)
	return p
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

func (b *bench) run(env []string, argv ...string) finished { return b.await(b.spawn(env, argv...)) }

// await reads the peak of memory as the process runs: the one reported at its end
// includes the benchmark's own, from before the exec.
func (b *bench) await(p *process) finished {
	for peak, own, ticks := 0.0, 0.0, time.Tick(50*time.Millisecond); ; {
		select {
		case <-b.ctx.Done():
			check(b.ctx.Err())
		case <-ticks:
			peak, own = max(peak, memoryMBOf(p.Process.Pid, "VmHWM")), max(own, memoryMBOf(p.Process.Pid, "RssAnon"))
		case <-p.ended:
			check(p.err)
			cpu := p.ProcessState.UserTime() + p.ProcessState.SystemTime()
			return finished{p.stdout.Bytes(), figures{"seconds": p.took.Seconds(), "cpu_s": cpu.Seconds(), "peak_mb": peak, "own_mb": own}}
		}
	}
}

// memoryMBOf reads a field of a process's status. It gives 0 once that has ended.
func memoryMBOf(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, _ = fmt.Sscan(value, &kib)
	return kib * 1024 / 1e6
}

// cpuSecondsOf is what a running process has used, to the nanosecond.
func cpuSecondsOf(pid int) (seconds float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread)
		var nanoseconds float64
		_, _ = fmt.Sscan(string(stat), &nanoseconds)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

func (b *bench) until(what string, every time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(b.ctx, timeLimit)
	defer cancel()
	if err := poll.Until(ctx, every, func() (bool, error) { return done(), nil }); err != nil {
		check(fmt.Errorf("waiting until %s: %w", what, err))
	}
}

func listen() (listener net.Listener, port string) {
	listener = must(net.Listen("tcp", "127.0.0.1:0"))
	return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func freePort() string {
	listener, port := listen()
	check(listener.Close())
	return port
}
