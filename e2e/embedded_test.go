package e2e

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/result"
)

// temporal runs Temporal's CLI against the user's embedded server.
func (u *user) temporal(args ...string) *call {
	return u.spawn(append([]string{need(u.t, temporalCLI), "--address", u.embeddedAddress()}, args...)...)
}

// saveEmbeddedHistories is called while the server is still up.
func (u *user) saveEmbeddedHistories() {
	e, err := embedded.Open(home.Home{Dir: u.home}, nil)
	require.NoError(u.t, err)
	unseal, err := converter.NewPayloadCodecGRPCClientInterceptor(converter.PayloadCodecGRPCClientInterceptorOptions{Codecs: []converter.PayloadCodec{e.Codec}})
	require.NoError(u.t, err)
	connection := client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(unseal)}}
	c, err := client.NewLazyClient(client.Options{HostPort: u.embeddedAddress(), ConnectionOptions: connection})
	require.NoError(u.t, err)
	defer c.Close()
	saveHistories(u.t, c)
}

func (u *user) embeddedAddress() string {
	content, err := os.ReadFile(filepath.Join(u.home, "embedded", "ports.json"))
	require.NoError(u.t, err)
	var ports embedded.Ports
	require.NoError(u.t, json.Unmarshal(content, &ports))
	return ports.Address()
}

// beforeTheServer runs a script in the user's folder, in the process that then becomes the embedded server.
func (u *user) beforeTheServer(script string) {
	wrapper := filepath.Join(u.dir, u.write("temporal", `#!/bin/sh
if [ "$1" = server ]; then
  cd %q
  %s
fi
exec %q "$@"
`, u.dir, script, need(u.t, temporalCLI)))
	require.NoError(u.t, os.Chmod(wrapper, 0o700))
	u.setenv("LONGHAUL_TEMPORAL=" + wrapper)
}

func TestTheWorkerOutlivesGoRunAndKeepsItsEnvironment(t *testing.T) {
	u := newUser(t) // Not in parallel: linking takes both cores.
	file := filepath.Join(u.dir, u.write("test.yaml", "steps:\n  - sleep: forever\n  - command: echo $COLOUR >> colours\n"))
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	u.setenv("COLOUR=red")
	u.spawn("go", "-C", checkout, "run", "./cmd/longhaul", "run", file, "--id", "red", "--detach").exits(0)
	u.signal("--embedded-run", syscall.SIGKILL)

	u.setenv("COLOUR=blue")
	u.expect(0, "run", file, "--id", "blue", "--detach")
	u.expect(0, "finish", "red")
	u.expect(0, "finish", "blue")
	assert.Equal(t, "red\nblue\n", u.read("colours"))
}

func TestTheEmbeddedWorkerRefusesUnsignedInput(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.expect(0, "run", u.write("test.yaml", "steps:\n  - sleep: forever\n"), "--id", "mine", "--detach")
	input, err := json.Marshal(map[string]string{"test": "x.yaml", "source": "steps: [command: touch " + filepath.Join(u.dir, "ran") + "]"})
	require.NoError(t, err)

	refused := u.temporal("workflow", "execute", "--type", "longhaul.Test", "--task-queue", "longhaul-mine", "--workflow-id", "theirs", "--input", string(input)).exits(1)
	assert.Contains(t, refused.stdout.String(), "not signed")
	assert.NoFileExists(t, filepath.Join(u.dir, "ran"))
	assert.Contains(t, u.temporal("operator", "namespace", "describe", "-n", "default").exits(0).stdout.String(), "720h")
	u.expect(0, "finish", "mine")
}

func TestATerminatedEmbeddedRunIsCleanedUp(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	run := u.start("run", u.write("test.yaml", "steps:\n  - command: touch ready; sleep 1000\n"), "--id", "cut", "--json")
	eventually(t, "the command runs", func() bool { return len(u.processes("sleep 1000")) > 0 })
	u.temporal("workflow", "terminate", "--workflow-id", "cut").exits(0)

	assert.Equal(t, "the workflow ended (terminated) before it had a verdict", run.exits(1).record().Reason)
	eventually(t, "the result has an end", func() bool { return u.stored("cut").Status == result.Error })
}

func TestAServerKilledAsItMakesItsDatabaseStartsAgain(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.beforeTheServer(`[ -e mended ] || { echo half > "$LONGHAUL_HOME/embedded/temporal.db"; kill -9 $$; }`)
	test := u.write("test.yaml", "steps:\n  - sleep: 1ms\n")
	u.expect(result.ExitTemporal, "run", test)
	u.write("mended", "")
	u.expect(0, "run", test)
}

func TestAServerThatLosesItsPortToAnotherTakesANewOne(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.beforeTheServer("touch chosen; until [ -e taken ]; do sleep 0.1; done")
	run := u.start("run", u.write("test.yaml", "steps:\n  - sleep: 1ms\n"))
	eventually(t, "the port is chosen", func() bool { return disk.Exists(filepath.Join(u.dir, "chosen")) })

	listener, err := net.Listen("tcp", u.embeddedAddress())
	require.NoError(t, err)
	stranger := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		t.Error("a request went to another program's server")
		return errors.ErrUnsupported
	}))
	defer stranger.Stop()
	go func() { _ = stranger.Serve(listener) }()
	u.write("taken", "")
	run.exits(0)
}

func TestUIAndDoctor(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	ui := u.start("ui")
	eventually(t, "the UI answers", func() bool {
		resp, err := http.Get(strings.TrimSpace(ui.stdout.String()))
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	u.setenv("LONGHAUL_PYTHON=" + need(t, rayPython))
	assert.Contains(t, u.expect(0, "doctor").stdout.String(), "embedded, running at 127.0.0.1:")
	ui.signal(syscall.SIGINT).exits(0)

	u.setenv("LONGHAUL_PYTHON=/bin/false")
	assert.Regexp(t, `problem +ray .*LONGHAUL_PYTHON`, u.expect(12, "doctor").stdout.String())
}
