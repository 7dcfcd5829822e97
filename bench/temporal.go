package main

import (
	"context"
	"crypto/rand"
	"errors"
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
func (b *bench) installation() (env []string, home string, err error) {
	temporal, err := b.installer.Temporal(b.ctx)
	if err == nil {
		home, err = b.folder()
	}
	return []string{"LONGHAUL_HOME=" + home, "LONGHAUL_CACHE=" + filepath.Join(b.dir, "cache"), "LONGHAUL_TEMPORAL=" + temporal.Path}, home, err
}

// asItComes is the tuning of a server that has none.
func asItComes(string) []string { return nil }

// server returns as soon as that serves its namespace. Tuning gives its flags, for its folder.
func (b *bench) server(tuning func(dir string) []string) (*server, error) {
	temporal, temporalErr := b.installer.Temporal(b.ctx)
	env, home, homeErr := b.installation()
	port, portErr := freePort()
	uiPort, uiErr := freePort()
	if err := errors.Join(temporalErr, homeErr, portErr, uiErr); err != nil {
		return nil, err
	}
	p, err := b.spawn(nil, append([]string{
		temporal.Path, "server", "start-dev", "--ip", "127.0.0.1", "--port", port, "--ui-port", uiPort, "--db-filename", filepath.Join(home, "temporal.db"),
	}, tuning(home)...)...)
	if err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + port
	c, err := client.NewLazyClient(client.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	if err != nil {
		return nil, err
	}
	b.atEnd(c.Close)
	return &server{p, starter.Starter{Client: c}, append(env, "TEMPORAL_ADDRESS="+address)}, b.until("Temporal answers", 5*time.Millisecond, func() bool {
		// The client would back off from a port that is not open yet.
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
			_, err = c.WorkflowService().DescribeNamespace(b.ctx, &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace})
		}
		return err == nil
	})
}

// standing is a server that is tuned as the embedded one, with a worker, and an nginx for its tests.
type standing struct {
	*server
	worker *process
	url    string
}

func (b *bench) standing() (*standing, error) {
	n, err := b.nginx()
	if err != nil {
		return nil, err
	}
	s := &standing{url: n.url}
	if s.server, err = b.server(embedded.Settings); err == nil {
		err = b.startWorker(s)
	}
	return s, err
}

// idleCPU gives the seconds that server and worker have used, once they have little left to do.
// The server goes on indexing runs after their end.
func (b *bench) idleCPU(s *standing) (seconds float64, err error) {
	const stretch = 500 * time.Millisecond
	err = b.until("Temporal is idle", stretch, func() bool {
		before := seconds
		seconds = s.cpuSeconds() + s.worker.cpuSeconds()
		return seconds-before < stretch.Seconds()/20
	})
	return seconds, err
}

func (b *bench) startWorker(s *standing) (err error) {
	s.worker, err = b.spawn(s.env, b.binary, "worker")
	return err
}

func (b *bench) testFile(source string) (string, error) {
	path := filepath.Join(b.dir, "test.yaml")
	return path, os.WriteFile(path, []byte(source), 0o600)
}

func (b *bench) prepare(source string) (*starter.Prepared, error) {
	path, err := b.testFile(source)
	if err != nil {
		return nil, err
	}
	return starter.Prepare(starter.Test{Name: path})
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
func (b *bench) startSoak() (s *standing, id string, end func(), err error) {
	if s, err = b.standing(); err != nil {
		return nil, "", nil, err
	}
	test, err := b.prepare(fmt.Sprintf("steps:\n  - load: {url: %q, rate: 200, duration: 2h, round: 10m}\n", s.url))
	if err != nil {
		return nil, "", nil, err
	}
	id = rand.Text()
	return s, id, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(b.ctx), time.Minute)
		defer cancel()
		if s.runs.Cancel(ctx, id) == nil {
			_, _ = s.runs.Wait(ctx, id)
		}
	}, s.runs.Start(b.ctx, id, test)
}
