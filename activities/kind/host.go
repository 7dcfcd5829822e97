package kind

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/load"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/step"
)

// saveEvery is how often the log and the series go to the store.
const saveEvery = 30 * time.Second

// host implements step.Host for one try of an activity.
type host struct {
	*load.Recorder
	run  machine.Run
	call protocol.Call[json.RawMessage]
	log  string
	// stop ends the saving beside the activity, and waits for that.
	stop func()
}

func openHost(ctx context.Context, h machine.Host, in protocol.Call[json.RawMessage]) (*host, error) {
	run, err := h.Open(in.Env)
	if err != nil {
		return nil, err
	}
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var saving sync.WaitGroup
	opened := &host{Recorder: load.NewRecorder(run, in.StepID), run: run, call: in, log: filepath.Join(dir, "activity.log")}
	opened.stop = func() {
		cancel()
		saving.Wait()
	}
	saving.Go(func() {
		for tick := time.Tick(saveEvery); ; {
			select {
			case <-tick:
				_ = opened.save(ctx) // The last save has all that this one lacks.
			case <-ctx.Done():
				return
			}
		}
	})
	return opened, nil
}

func (h *host) save(ctx context.Context) error {
	return errors.Join(h.run.StepLog(h.call.StepID, h.log).Ship(ctx), h.Save(ctx))
}

// close gives a failed save a verdict, since the activity would otherwise be run again for it.
func (h *host) close(ctx context.Context) error {
	h.stop()
	_, err := machine.RetryStore(func(ctx context.Context, _ any) (any, error) { return nil, h.save(ctx) })(ctx, nil)
	return machine.Classify(ctx, err)
}

func (h *host) Run(ctx context.Context, p step.Process) error {
	name := cmp.Or(p.Name, "process")
	command := machine.Command{Name: name, Args: p.Args, Env: p.Env, Dir: p.Dir, Timeout: h.call.Timeout}
	end, err := machine.RetryStore(func(ctx context.Context, command machine.Command) (machine.CommandEnd, error) {
		return h.run.RunCommand(ctx, h.call.StepID, command)
	})(ctx, command)
	if err != nil && machine.Cancelled(ctx) {
		// The second run finds the stopped process, and saves the end of its log.
		ctx := context.WithoutCancel(ctx)
		if h.run.StopCommand(ctx, h.call.StepID, name, protocol.CommandGrace) == nil {
			_, _ = h.run.RunCommand(ctx, h.call.StepID, command)
		}
	}
	if err != nil {
		return machine.Classify(ctx, err)
	}
	return end.Err()
}

func (h *host) Logf(format string, args ...any) {
	// A disk that fails here fails the run elsewhere.
	_ = disk.Append(h.log, []byte(strings.TrimSuffix(fmt.Sprintf(format, args...), "\n")+"\n"))
}

func (h *host) dashboard() (ray.Client, error) {
	if h.run.Cluster == protocol.KindNone {
		return ray.Client{}, verdict.OfTest("the step needs a cluster, and the test has none")
	}
	c, err := kinds.Open(h.run)
	if err != nil {
		return ray.Client{}, err
	}
	return c.Dashboard().Client()
}

func (h *host) Dashboard(ctx context.Context, method, path string, body, reply any) error {
	client, err := h.dashboard()
	if err != nil {
		return err
	}
	return client.Call(ctx, method, "/"+strings.TrimPrefix(path, "/"), body, reply)
}

func (h *host) DashboardToken() (string, error) {
	client, err := h.dashboard()
	return client.Token, err
}
