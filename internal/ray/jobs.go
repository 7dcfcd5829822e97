package ray

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

const jobsPath = "/api/jobs/"

// Submission asks for a job.
type Submission struct {
	ID         string            `json:"submission_id"`
	Entrypoint string            `json:"entrypoint"`
	RuntimeEnv map[string]any    `json:"runtime_env,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
}

// Job is the state of a submission.
type Job struct {
	Status  string `json:"status"`
	Message string `json:"message"`
	StartMS int64  `json:"start_time"`
}

// Ended says whether the job will do no more.
func (j Job) Ended() bool {
	return j.Status == "SUCCEEDED" || j.Status == "FAILED" || j.Status == "STOPPED"
}

// Submit fails alike for an id that is taken and for other faults, so ask for the Job after any error.
func (c Client) Submit(ctx context.Context, s Submission) error {
	return c.Call(ctx, http.MethodPost, jobsPath, s, nil)
}

// Job gives nil only if Ray itself says that it has no such job. A proxy's 404 is an error.
func (c Client) Job(ctx context.Context, id string) (*Job, error) {
	job := &Job{}
	err := c.Call(ctx, http.MethodGet, jobsPath+id, nil, job)
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Status == http.StatusNotFound && strings.Contains(refusal.Body, "does not exist") {
		return nil, nil
	}
	return job, err
}

// Drivers gives Ray's ids of the drivers that have run within the submissions whose
// id starts with a prefix, by that id.
func (c Client) Drivers(ctx context.Context, prefix string) (map[string]string, error) {
	var jobs []struct {
		Submission string `json:"submission_id"`
		Driver     string `json:"job_id"`
	}
	err := c.Call(ctx, http.MethodGet, jobsPath, nil, &jobs)
	drivers := map[string]string{}
	for _, job := range jobs {
		if strings.HasPrefix(job.Submission, prefix) {
			drivers[job.Submission] = job.Driver
		}
	}
	return drivers, err
}

// StopJob returns before the job has ended.
func (c Client) StopJob(ctx context.Context, id string) error {
	return c.Call(ctx, http.MethodPost, jobsPath+id+"/stop", nil, nil)
}

// DeleteJob removes the record of a job that has ended.
func (c Client) DeleteJob(ctx context.Context, id string) error {
	return c.Call(ctx, http.MethodDelete, jobsPath+id, nil, nil)
}

// PutPackage uploads a zip unless Ray has it, and gives its URI. Only asking for a
// package keeps it from being collected before a job refers to it.
func (c Client) PutPackage(ctx context.Context, name, file string) (string, error) {
	const largest = 100 << 20
	zip, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer func() { _ = zip.Close() }()
	size, err := zip.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	} else if size > largest {
		return "", verdict.OfTest(fmt.Sprintf("the working_dir has %d MiB as a zip, and Ray takes 100: leave files out with exclude", size>>20))
	}
	path := "/api/packages/gcs/" + name
	if c.Call(ctx, http.MethodGet, path, nil, nil) == nil {
		return "gcs://" + name, nil
	}
	if err := c.Call(ctx, http.MethodPut, path, io.NewSectionReader(zip, 0, size), nil); err != nil {
		return "", err
	}
	return "gcs://" + name, c.Call(ctx, http.MethodGet, path, nil, nil)
}

// JobLog gives a job's whole log.
func (c Client) JobLog(ctx context.Context, id string) (string, error) {
	var reply struct {
		Logs string `json:"logs"`
	}
	err := c.Call(ctx, http.MethodGet, jobsPath+id+"/logs", nil, &reply)
	return reply.Logs, err
}

// ErrNoStream says that no WebSocket could be opened, as behind some proxies.
var ErrNoStream = errors.New("the log cannot be streamed")

// TailJobLog writes a job's log from its start, until the job or ctx ends or the connection is lost.
func (c Client) TailJobLog(ctx context.Context, id string, to io.Writer) error {
	dialer := websocket.Dialer{HandshakeTimeout: 10 * time.Second}
	if transport, ok := c.client().Transport.(*http.Transport); ok {
		dialer.Proxy, dialer.TLSClientConfig, dialer.NetDialContext = transport.Proxy, transport.TLSClientConfig.Clone(), transport.DialContext
	}
	conn, resp, err := dialer.DialContext(ctx, "ws"+strings.TrimPrefix(c.URL, "http")+jobsPath+id+"/logs/tail", c.header())
	if resp != nil {
		_ = resp.Body.Close()
	}
	// Ray never answers a request whose upgrade a proxy has dropped.
	if err != nil {
		return errors.Join(ErrNoStream, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	defer func() { _ = conn.Close() }()
	for {
		_, part, err := conn.NextReader()
		if websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			return nil
		}
		if err == nil {
			_, err = io.Copy(to, part)
		}
		if err != nil {
			return err
		}
	}
}
