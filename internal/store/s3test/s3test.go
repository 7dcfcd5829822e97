// Package s3test gives tests a real S3 server, SeaweedFS, on loopback.
package s3test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// The server knows three access keys, which all have the same secret.
const (
	Admin, Writer, Reader = "admin-key", "writer-key", "reader-key"
	Secret                = "not-a-secret"
)

const identities = `{"identities": [
	{"name": "admin", "credentials": [{"accessKey": %[1]q, "secretKey": %[4]q}], "actions": ["Admin", "Read", "List", "Write"]},
	{"name": "writer", "credentials": [{"accessKey": %[2]q, "secretKey": %[4]q}], "actions": ["Read", "List", "Write"]},
	{"name": "reader", "credentials": [{"accessKey": %[3]q, "secretKey": %[4]q}], "actions": ["Read", "List"]}]}`

// Server is a running SeaweedFS.
type Server struct {
	URL string
	// Client has every right, and reads no settings.
	Client *s3.Client
	dir    string
	// sockets are files that SeaweedFS may make outside dir.
	sockets []string
	cmd     *exec.Cmd
	ended   chan struct{}
}

// Start runs the `weed` on PATH.
func Start() (*Server, error) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		return nil, errors.New("SeaweedFS is needed: put weed on PATH (conda-forge's package is seaweedfs)")
	}
	for range 3 { // Another process may take one of the free ports first.
		var s *Server
		if s, err = start(weed); err == nil {
			return s, nil
		}
	}
	return nil, err
}

func start(weed string) (*Server, error) {
	dir, err := os.MkdirTemp("", "longhaul-s3-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, ended: make(chan struct{})}
	logPath := filepath.Join(dir, "log")
	if err = s.launch(weed, logPath); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if err := poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		select {
		case <-s.ended:
			return false, errors.New("it exited")
		default:
			_, err := s.Client.ListBuckets(ctx, nil)
			return err == nil, nil
		}
	}); err != nil {
		defer s.Stop()
		return nil, fmt.Errorf("SeaweedFS did not start: %w: %s", err, disk.Tail(logPath, 2000))
	}
	return s, nil
}

func (s *Server) launch(weed, logPath string) error {
	config := filepath.Join(s.dir, "s3.json")
	if err := os.WriteFile(config, fmt.Appendf(nil, identities, Admin, Writer, Reader, Secret), disk.Private); err != nil {
		return err
	}
	s.cmd = exec.Command(weed, "server", "-s3", "-dir="+s.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config="+config,
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=1000", "-volume.minFreeSpace=10MiB",
		"-s3.port.iceberg=0", "-s3.localSocket="+filepath.Join(s.dir, "s3.sock"), "-filer.localSocket="+filepath.Join(s.dir, "filer.sock"))
	var listeners []net.Listener
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{"port.grpc", "port"} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			listeners, s.URL = append(listeners, listener), "http://"+listener.Addr().String()
			port := listener.Addr().(*net.TCPAddr).Port
			s.cmd.Args = append(s.cmd.Args, fmt.Sprintf("-%s.%s=%d", part, flag, port))
			s.sockets = append(s.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, port))
		}
	}
	for _, listener := range listeners {
		_ = listener.Close()
	}
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.dir, log, log
	s.cmd.Env = []string{"HOME=" + s.dir, "TMPDIR=" + s.dir, "AWS_EC2_METADATA_DISABLED=true", "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.ended)
	}()
	s.Client = s3.New(s3.Options{
		BaseEndpoint: &s.URL, UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: Admin, SecretAccessKey: Secret}, nil
		}),
	})
	return nil
}

// Stop ends the server and deletes its data.
func (s *Server) Stop() {
	_ = s.cmd.Process.Kill()
	<-s.ended
	for _, path := range append(s.sockets, s.dir) {
		_ = os.RemoveAll(path)
	}
}

// NewBucket makes a bucket, and returns its name once it takes objects.
func (s *Server) NewBucket(ctx context.Context) (string, error) {
	name := "results-" + strings.ToLower(rand.Text()[:8])
	if _, err := s.Client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name}); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// After its first write, SeaweedFS 4.18 takes no other until it is 15 s old.
	var last error
	written := 0
	err := poll.Until(ctx, 50*time.Millisecond, func() (bool, error) {
		_, last = s.Client.PutObject(ctx, &s3.PutObjectInput{Bucket: &name, Key: new(".ready"), Body: strings.NewReader("ready")})
		if last == nil {
			written++
		}
		return written == 2, nil
	})
	return name, errors.Join(err, last)
}

// Env gives the settings of a Writer at an endpoint. They hide the user's own files.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_ACCESS_KEY_ID=" + Writer, "AWS_SECRET_ACCESS_KEY=" + Secret,
		"AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_EC2_METADATA_DISABLED=true",
	}
}

// Hook sees each request first. It calls pass to have it served.
type Hook = func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// Proxy stands before a Server, to inject faults.
type Proxy struct {
	*httptest.Server
	hook atomic.Pointer[Hook]
}

// NewProxy starts one that passes all requests. The caller closes it.
func (s *Server) NewProxy() *Proxy {
	target, _ := url.Parse(s.URL)
	pass := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host // The signature covers it.
	}}
	p := &Proxy{}
	p.Intercept(nil)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.hook.Load())(w, r, pass) }))
	return p
}

// Intercept sets the hook, or with nil removes it.
func (p *Proxy) Intercept(hook Hook) {
	if hook == nil {
		hook = func(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) }
	}
	p.hook.Store(&hook)
}

// Down is the hook of an outage.
func Down(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// LoseReply has a request served, and then cuts its connection.
func LoseReply(_ http.ResponseWriter, r *http.Request, pass http.Handler) {
	pass.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
