package request

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/step"
)

// WarmUp is the process that sends a warm-up. Its folder also holds any request_body_file.
var WarmUp = reexec.Task[step.WarmUp, Outcome]{Helper: "__warm_up", InputFile: "warm-up.json", OutputFile: "outcome.json"}

// maxInFlight bounds the connections of a warm-up that awaits no replies.
const maxInFlight = 1000

// Outcome is how a warm-up went.
type Outcome struct {
	// Failure says which request failed, unless errors are ignored.
	Failure string `json:"failure,omitempty"`
}

func init() { WarmUp.Serve(warmUp) }

func warmUp(ctx context.Context, folder reexec.Folder[step.WarmUp, Outcome], config step.WarmUp) error {
	rules, err := reply.NewRules(config.Method, config.Expect, config.Body)
	if err != nil {
		return err
	}
	sender, err := NewSender(config.Request, folder.Dir, rules)
	if err != nil {
		return err
	}
	var outcome Outcome
	var unanswered sync.WaitGroup
	defer unanswered.Wait() // Hanging up would make the service drop the requests.
	slots := make(chan struct{}, maxInFlight)

	for i := 1; i <= config.Requests && outcome.Failure == ""; i++ {
		if i > 1 {
			time.Sleep(config.Interval.Std())
		}
		if !*config.Blocking {
			slots <- struct{}{}
			sent := make(chan struct{})
			unanswered.Go(func() {
				fire(sender, sync.OnceFunc(func() { close(sent) }))
				<-slots
			})
			<-sent
			continue
		}
		if _, err := sender.Send(ctx); err != nil && !config.IgnoreErrors {
			outcome.Failure = fmt.Sprintf("request %d of %d to %s failed: %v", i, config.Requests, config.URL, err)
		}
	}
	return folder.WriteOutput(outcome)
}

// fire calls sent once the request is on its way, or has failed.
func fire(sender *Sender, sent func()) {
	defer sent()
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent() }}
	_, _ = sender.Send(httptrace.WithClientTrace(context.Background(), trace)) // Fire and forget.
}
