package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// server is a standing Temporal: the development server on a file.
type server struct {
	*process
	runs starter.Starter
	// env is that of its workers.
	env []string
}

// installation gives the settings of a longhaul with a new home.
func (b *bench) installation() (env []string, home string) {
	temporal, home := must(b.installer.Temporal(b.ctx)), b.folder()
	return []string{"LONGHAUL_HOME=" + home, "LONGHAUL_CACHE=" + filepath.Join(b.dir, "cache"), "LONGHAUL_TEMPORAL=" + temporal.Path}, home
}

// asItComes is the tuning of a server that has none.
func asItComes(string) []string { return nil }

// server returns as soon as that serves its namespace. Tuning gives its flags, for its folder.
func (b *bench) server(tuning func(dir string) []string) *server {
	temporal := must(b.installer.Temporal(b.ctx))
	env, home := b.installation()
	port, uiPort := freePort(), freePort()
	p := b.spawn(nil, append([]string{
		temporal.Path, "server", "start-dev", "--ip", "127.0.0.1", "--port", port, "--ui-port", uiPort, "--db-filename", filepath.Join(home, "temporal.db"),
	}, tuning(home)...)...)
	address := "127.0.0.1:" + port
	c := must(client.NewLazyClient(client.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))}))
	b.atEnd(c.Close)
	b.until("Temporal answers", 5*time.Millisecond, func() bool {
		// The client would back off from a port that is not open yet.
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
			_, err = c.WorkflowService().DescribeNamespace(b.ctx, &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace})
		}
		return err == nil
	})
	return &server{p, starter.Starter{Client: c}, append(env, "TEMPORAL_ADDRESS="+address)}
}

// standing is a server that is tuned as the embedded one, with a worker, and an nginx for its tests.
type standing struct {
	*server
	worker *process
	url    string
}

func (b *bench) standing() *standing {
	s := &standing{url: b.nginx().url, server: b.server(embedded.Settings)}
	b.startWorker(s)
	return s
}

// idleCPU gives the seconds that server and worker have used, once they have little left to do.
// The server goes on indexing runs after their end.
func (b *bench) idleCPU(s *standing) (seconds float64) {
	const stretch = 500 * time.Millisecond
	b.until("Temporal is idle", stretch, func() bool {
		before := seconds
		seconds = cpuSecondsOf(s.Process.Pid) + cpuSecondsOf(s.worker.Process.Pid)
		return seconds-before < stretch.Seconds()/20
	})
	return seconds
}

func (b *bench) startWorker(s *standing) { s.worker = b.spawn(s.env, b.binary, "worker") }

func (b *bench) testFile(source string) string {
	path := filepath.Join(b.dir, "test.yaml")
	check(os.WriteFile(path, []byte(source), 0o600))
	return path
}

func (b *bench) prepare(source string) *starter.Prepared {
	return must(starter.Prepare(starter.Test{Name: b.testFile(source)}))
}

// pass runs a test, which must pass.
func (b *bench) pass(s *standing, test *starter.Prepared) (result.Record, error) {
	ctx, cancel := context.WithTimeout(b.ctx, timeLimit)
	defer cancel()
	id := rand.Text()
	if err := s.runs.Start(ctx, id, test); err != nil {
		return result.Record{}, err
	}
	status, err := s.runs.Wait(ctx, id)
	if err == nil && status.Record.Status != result.Passed {
		err = fmt.Errorf("a run ended as %s: %s", status.Record.Status, status.Record.Reason)
	}
	return status.Record, err
}

// startSoak starts a load that outlasts the row. The function that it returns ends that,
// and must be called while a worker runs, because the generator would go on without.
func (b *bench) startSoak() (s *standing, id string, end func()) {
	s, id = b.standing(), rand.Text()
	test := b.prepare(fmt.Sprintf("steps:\n  - load: {url: %q, rate: 200, duration: 2h, round: 10m}\n", s.url))
	check(s.runs.Start(b.ctx, id, test))
	return s, id, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), time.Minute)
		defer cancel()
		if s.runs.Cancel(ctx, id) == nil {
			_, _ = s.runs.Wait(ctx, id)
		}
	}
}
