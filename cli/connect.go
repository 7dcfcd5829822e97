package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/resourceid"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// backend is the Temporal that a command talks to, and the store that it reads.
type backend struct {
	starter.Starter
	home home.Home
	// embedded is nil if the user's own server is used, which options then describe.
	embedded *embedded.Installation
	options  client.Options
	// codec is nil unless the user's settings name a codec server.
	codec *remoteCodec
	// results is the store's location, and chosen says that --results gave it.
	results string
	chosen  bool
	store   store.Store

	askedPollersAt time.Time
	queueIsIdle    bool
	release        func()
}

// open reads the settings. It connects to nothing yet.
func (a *app) open() (*backend, error) {
	b := &backend{results: a.results, chosen: a.results != "", release: func() {}}
	b.TaskQueue = a.taskQueue
	var err error
	if b.home, err = home.Find(); err != nil {
		return nil, verdict.New(result.ExitInfra, err.Error())
	}
	b.results = cmp.Or(b.results, b.home.Results())
	if !store.IsURL(b.results) {
		if b.results, err = filepath.Abs(b.results); err != nil {
			return nil, err
		}
	}
	if b.store, err = store.Open(b.results); err != nil {
		return nil, err
	}

	b.Store = b.store

	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{})
	if err == nil {
		b.options, err = profile.ToClientOptions(envconfig.ToClientOptionsRequest{})
	}
	if err != nil {
		return nil, verdict.Newf(result.ExitUsage, "Temporal's settings cannot be used: %v", err)
	}
	if profile.Address != "" || profile.Namespace != "" || profile.APIKey != "" || profile.TLS != nil {
		b.options.HostPort = cmp.Or(b.options.HostPort, client.DefaultHostPort)
		b.DataConverter = converter.GetDefaultDataConverter()
		if profile.Codec != nil && profile.Codec.Endpoint != "" {
			b.codec = newRemoteCodec(*profile.Codec, b.options.Namespace)
			b.DataConverter = b.codec.install(&b.options)
		}
		return b, nil
	}
	if b.embedded, err = embedded.Open(b.home, func(line string) { a.say("%s", line) }); err != nil {
		return nil, verdict.Newf(result.ExitInfra, "LONGHAUL_HOME cannot be used: %v", err)
	}
	b.DataConverter = b.embedded.Converter
	return b, nil
}

// connect dials Temporal, unless that has been done. Close undoes it.
func (b *backend) connect(ctx context.Context) error {
	return b.connectWith(ctx, slog.New(slog.DiscardHandler))
}

func (b *backend) connectWith(ctx context.Context, logger *slog.Logger) error {
	if b.Client != nil {
		return nil
	}
	if b.embedded != nil {
		c, release, err := b.embedded.Dial(ctx, log.NewStructuredLogger(logger))
		if err != nil {
			return temporalError(err)
		}
		b.Client, b.release = c, release
		return nil
	}
	if err := b.codec.check(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout.TemporalDial)
	defer cancel()
	b.options.Logger = log.NewStructuredLogger(logger)
	b.options.PayloadLimits.MemoSizeWarning = protocol.MaxMemo
	resourceid.Escape(&b.options)
	c, err := client.DialContext(ctx, b.options)
	if err != nil {
		return verdict.Newf(result.ExitTemporal, "Temporal at %s cannot be reached: %v", b.options.HostPort, err)
	}
	b.Client, b.release = c, c.Close
	return nil
}

func (b *backend) close() { b.release() }

// find gives a run from Temporal or, failing that, the store; else the error is
// starter.ErrNotFound. It brings back the embedded services of an open run.
func (b *backend) find(ctx context.Context, id string) (starter.Status, error) {
	record, storeErr := store.LoadRecord(ctx, b.store, id)
	stored := starter.Status{Record: record, Results: b.results}
	if b.embedded != nil {
		// A run that has ended needs no server, and a server that never ran has no runs.
		// But one with a worker may be in a retry, and one on a server that is up may have been reset.
		worker := b.embedded.Worker(id)
		if err := worker.Ensure(); err != nil {
			return stored, err
		}
		if storeErr == nil && record.ExitCode != nil && !b.embedded.Answers() && (!worker.Registered() || b.embedded.Serving()) {
			return stored, nil
		}
	}
	if b.embedded == nil || b.embedded.Used() {
		if err := b.connect(ctx); err != nil {
			return stored, err
		}
		status, err := b.retryStatus(ctx, id)
		switch {
		case err == nil && status.Open:
			return status, b.adopt(ctx, status)
		case !errors.Is(err, starter.ErrNotFound):
			return status, temporalError(err)
		}
	}
	if errors.Is(storeErr, fs.ErrNotExist) {
		return stored, starter.ErrNotFound
	}
	return stored, storeErr
}

// retryStatus is Status through a server that is slow or restarting.
func (b *backend) retryStatus(ctx context.Context, id string) (status starter.Status, err error) {
	err = retryTemporal(ctx, func() (err error) {
		status, err = b.Status(ctx, id)
		return err
	})
	return status, err
}

// retryTemporal makes a call a few more times if it met its own deadline, or no server.
func retryTemporal(ctx context.Context, call func() error) error {
	const tries = 6
	for try := 1; ; try++ {
		err := call()
		_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
		_, away := errors.AsType[*serviceerror.Unavailable](err)
		if !late && !away && !errors.Is(err, context.DeadlineExceeded) || try == tries || !poll.Sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// mustFind is find for a command that was given an id.
func (b *backend) mustFind(ctx context.Context, id string) (starter.Status, error) {
	status, err := b.find(ctx, id)
	if errors.Is(err, starter.ErrNotFound) {
		err = verdict.Newf(result.ExitUsage, "there is no run %s in Temporal or in %s: see `longhaul list`", id, b.results)
	}
	return status, err
}

// uiLink is empty if the address of the user's own Temporal UI is not known.
func (b *backend) uiLink(id string) string {
	if b.embedded != nil {
		return runinfo.Link(b.embedded.Ports().UIURL(), "", id)
	}
	return runinfo.Link(os.Getenv("LONGHAUL_UI_URL"), b.options.Namespace, id)
}

func temporalError(err error) error {
	if err == nil || verdict.Has(err) {
		return err
	}
	return verdict.Newf(result.ExitTemporal, "Temporal failed: %v", err)
}
