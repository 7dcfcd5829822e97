// Package embedded runs what longhaul needs when it is given no Temporal: one
// background development server for the installation, and a worker for each run.
package embedded

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

const loopback = "127.0.0.1"

// Installation is the embedded services of one home.
type Installation struct {
	home     home.Home
	dir      string
	progress func(string)
	// Converter seals or signs payloads, and refuses all others.
	Converter converter.DataConverter
	// Codec does the same, but lets all others through.
	Codec converter.PayloadCodec
}

// Open starts nothing. Progress gets the lines of an install.
func Open(h home.Home, progress func(string)) (*Installation, error) {
	dir, err := h.Private("embedded")
	if err != nil {
		return nil, err
	}
	e := &Installation{home: h, dir: dir, progress: progress}
	if err := errors.Join(disk.Mkdir(string(e.group())), disk.Mkdir(e.path("runs"))); err != nil {
		return nil, err
	}
	key, err := disk.WriteOnce(e.path("key"), rand.Text()+rand.Text())
	if err != nil {
		return nil, err
	}
	strict, err := newSealer([]byte(key))
	e.Converter, e.Codec = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), strict), lenientSealer{strict}
	return e, err
}

func (e *Installation) path(parts ...string) string {
	return filepath.Join(append([]string{e.dir}, parts...)...)
}

func (e *Installation) group() proc.Group    { return proc.Group(e.path("server")) }
func (e *Installation) server() proc.Process { return e.group().Process("temporal") }

// Used says whether the server has ever run, and so may know of runs.
func (e *Installation) Used() bool { return disk.Exists(e.path(databaseFile)) }

// Serving says whether the server is running now.
func (e *Installation) Serving() bool {
	state, _ := e.server().State()
	return state.Phase == proc.Running
}

// Answers says whether it also takes connections, which it does not from another network namespace.
func (e *Installation) Answers() bool {
	ctx, stop := context.WithTimeout(context.Background(), time.Second)
	defer stop()
	conn, err := e.connect(ctx)
	return err == nil && conn.Close() == nil
}

// connect reaches the server only while it holds its port. Before and after that, any
// program may listen there, another home's Temporal too.
func (e *Installation) connect(ctx context.Context) (net.Conn, error) {
	ports := e.Ports() // They can change when the server restarts.
	if !e.Serving() || !e.announced(ports.GRPC) {
		return nil, errors.New("the embedded Temporal server is not listening")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", ports.Address())
}

// announced says whether Temporal has printed a port at the end of a line, as it does once it listens there.
func (e *Installation) announced(port int) bool {
	output, _ := os.ReadFile(e.server().Output()) // Without the file, it has not.
	return bytes.Contains(output, fmt.Appendf(nil, ":%d\n", port))
}

// Ports are where the server listens, on loopback. They are kept from one start
// to the next if they are free, so that links to the UI stay good.
type Ports struct {
	GRPC int `json:"grpc"`
	UI   int `json:"ui"`
}

// Ports gives those of the latest start.
func (e *Installation) Ports() Ports {
	var ports Ports
	_, _ = disk.ReadJSON(e.path("ports.json"), &ports) // Without the file, new ones are chosen.
	return ports
}

// Address is the server's gRPC address.
func (p Ports) Address() string { return net.JoinHostPort(loopback, strconv.Itoa(p.GRPC)) }

// UIURL is the address of the Temporal UI.
func (p Ports) UIURL() string { return "http://" + net.JoinHostPort(loopback, strconv.Itoa(p.UI)) }

// ensureServer starts the server unless it runs, and keeps it for timeout.EmbeddedLease.
func (e *Installation) ensureServer(ctx context.Context) error {
	e.group().Renew()
	if e.Serving() {
		return nil
	}
	temporal, err := install.Installer{Cache: e.home.Cache, Progress: e.progress}.Temporal(ctx)
	if err != nil {
		return verdict.New(result.ExitTool, err.Error())
	}
	lock, err := disk.Lock(ctx, e.path("server.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if e.Serving() {
		return nil
	}
	if err = e.boot(ctx, temporal.Path, e.Ports()); err != nil && ctx.Err() == nil {
		// Another program may have taken a port between the choice and the start.
		err = e.boot(ctx, temporal.Path, Ports{})
	}
	return err
}

func (e *Installation) boot(ctx context.Context, temporal string, preferred Ports) error {
	// A server whose shim was killed must not share the database with the next.
	if err := e.server().Stop(ctx, 0); err != nil {
		return err
	}
	if err := os.RemoveAll(string(e.server())); err != nil {
		return err
	}
	if err := e.readyDatabase(); err != nil {
		return err
	}
	ports, err := freePorts(preferred)
	if err != nil {
		return err
	}
	if err := disk.WriteJSON(e.path("ports.json"), ports); err != nil {
		return err
	}
	shim, err := reexec.Pin(e.home.Cache)
	if err != nil {
		return err
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "TEMPORAL_") })
	err = e.server().Start(ctx, shim, proc.Spec{
		Args: append([]string{
			temporal, "server", "start-dev", "--ip", loopback, "--db-filename", e.path(databaseFile),
			"--port", strconv.Itoa(ports.GRPC), "--ui-port", strconv.Itoa(ports.UI),
		}, Settings(e.dir)...),
		Env:   append(env, "TEMPORAL_VERSION_CHECK_DISABLED=1"),
		Lease: timeout.EmbeddedLease,
	})
	if err != nil {
		return err
	}
	deadline := time.Now().Add(timeout.EmbeddedStart)
	return poll.Until(ctx, 5*time.Millisecond, func() (bool, error) {
		e.group().Renew()
		if !e.Serving() || time.Now().After(deadline) {
			return false, verdict.Newf(result.ExitTemporal, "the embedded Temporal server did not start: %s (see %s)",
				disk.LastLine(e.server().Output()), e.server().Output())
		}
		return e.Answers(), nil
	})
}

func freePorts(preferred Ports) (Ports, error) {
	for _, port := range []*int{&preferred.GRPC, &preferred.UI} {
		listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(*port)))
		if err != nil {
			listener, err = net.Listen("tcp", net.JoinHostPort(loopback, "0"))
		}
		if err != nil {
			return preferred, fmt.Errorf("find a free port: %w", err)
		}
		defer func() { _ = listener.Close() }() // Held meanwhile, so that the two differ.
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return preferred, nil
}
