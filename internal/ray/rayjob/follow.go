package rayjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// refusals is how often Ray may fail a submission while it answers other calls.
	refusals = 5
	// reconnectAfter is the silence after which the log's stream is opened anew.
	reconnectAfter = 10 * time.Minute
)

// End is how a job ended.
type End struct {
	// Code and Reason are set if it failed.
	Code   int    `json:"code,omitempty"`
	Reason string `json:"reason,omitempty"`
	// QuoteLog asks for the gist of its log in the reason.
	QuoteLog bool `json:"quote_log,omitempty"`
	// Mistake is the shell's complaint about a script that it could not run.
	Mistake string `json:"mistake,omitempty"`
	Note    string `json:"note,omitempty"`
	// Stopped says that it was stopped through Ray, and Cut that it did not end by itself.
	Stopped bool `json:"stopped,omitempty"`
	Cut     bool `json:"cut,omitempty"`
	// Unheard says that it was stopped before the program could say how it stood, or had begun.
	Unheard bool `json:"unheard,omitempty"`
	// Cancelled says that it was stopped by a cancel or a timeout, and is not to be judged.
	Cancelled bool `json:"cancelled,omitempty"`
	// Unreachable is, beside Unheard, how the way to the cluster was lost.
	Unreachable string `json:"unreachable,omitempty"`
	// At is when the follower saw the end.
	At time.Time `json:"at,omitzero"`
}

var unheard = End{Stopped: true, Cut: true, Unheard: true}

// Err is nil unless the job failed.
func (e End) Err() error {
	if e.Code == 0 {
		return nil
	}
	return verdict.New(e.Code, e.Reason)
}

// Follower sees one job through.
type Follower struct {
	Job    Job
	Folder Folder
	// Stop is where the job may be asked to stop. A grace of a few seconds means a cancel.
	Stop reexec.Mailbox
	// Divert, if set, is offered each line of the log, and says whether it took it.
	Divert func(line string) (bool, error)

	client ray.Client
	log    logtail.Follower
	// streaming says that the job runs, and so has a log that grows.
	streaming  bool
	refused    int
	stopSent   bool
	logFailure poll.Outage
}

// Run submits the job unless that was done, and returns when it has ended and its
// log is in the folder. A successor goes on from where the log was read.
func (f *Follower) Run(ctx context.Context) End {
	end, err := f.follow(ctx)
	if err == nil && end.Mistake != "" {
		err = verdict.OfTest("the shell could not run the job: " + end.Mistake)
	}
	if err != nil {
		end.Code, end.Reason = verdict.Of(err)
	}
	if end.QuoteLog {
		end.Reason = strings.TrimSuffix(end.Reason+": "+ray.LastWords(disk.Tail(f.Folder.Log(), 16<<10)), ": ")
	}
	if _, asked := f.Stop.StopRequested(); end.Stopped && !asked {
		end.Code, end.Reason = result.ExitLost, "the job was stopped from outside the run, or at its deadline"
	} else if end.Stopped && f.cancelled() {
		end.Code, end.Reason, end.Cancelled = 0, "", true
	}
	end.At = time.Now()
	return end
}

func (f *Follower) follow(ctx context.Context) (end End, err error) {
	sink, err := openSink(f.Folder, f.Divert)
	if err != nil {
		return end, err
	}
	f.log = logtail.Follower{Source: LogSource{f.Job.Access.Client, f.Job.ID}, Cursor: sink.Taken, Sink: sink.take, Silence: reconnectAfter}
	defer f.log.Close()
	// Unlike in a poll.Policy the time counts from the last answer, since one call may hang for minutes.
	heardAt, began := time.Now(), time.Now()
	for ctx.Err() == nil {
		ended, err := f.look(ctx, &end)
		switch away := time.Since(heardAt); {
		case ended || verdict.Has(err):
			return end, err
		case err == nil:
			heardAt = time.Now()
		case away > timeout.DashboardOnCancel && f.cancelled():
			end = unheard
			if f.Job.Access.lostTheWay(err) {
				end.Unreachable = ray.Gist(err.Error())
			}
			return end, nil
		case away > timeout.Dashboard:
			return end, f.Job.Access.Unanswered(err)
		default:
			fmt.Println("waiting for the dashboard:", ray.Gist(err.Error()))
		}
		// A short job is seen to end at once, and a long one costs the dashboard little.
		pause := min(200*time.Millisecond+time.Since(began)/30, 2*time.Second)
		if !f.streaming {
			poll.Sleep(ctx, pause)
		} else if err := f.log.Follow(ctx, pause, func() bool { return false }); err != nil {
			return end, err
		}
	}
	return end, ctx.Err()
}

func (f *Follower) cancelled() bool {
	request, asked := f.Stop.StopRequested()
	return asked && request.Grace < 10*time.Second
}

// Unanswered is the verdict on a dashboard that has failed for too long. It is Ray's
// failure, unless the way to the cluster is what was lost.
func (a Access) Unanswered(err error) error {
	code := result.ExitStepFailed
	if a.lostTheWay(err) {
		code = result.ExitLost
	}
	return verdict.Newf(code, "Ray's dashboard has not answered for %s: %v", step.Duration(timeout.Dashboard), err)
}

func (a Access) lostTheWay(err error) bool {
	refusal, answered := errors.AsType[*ray.StatusError](err)
	_, notConnected := errors.AsType[*net.OpError](err)
	switch {
	case a.Local:
		return false
	case a.Attached == nil:
		// The connection is to longhaul's gateway, which answers for a head that does not.
		return notConnected || ray.LostKubernetes(err)
	default:
		raysOwn := answered && refusal.Status == http.StatusInternalServerError || !notConnected && errors.Is(err, context.DeadlineExceeded)
		return !raysOwn
	}
}

func (f *Follower) look(ctx context.Context, end *End) (ended bool, err error) {
	if f.client, err = f.Job.Access.Client(); err != nil {
		return false, err
	}
	job, err := f.client.Job(ctx, f.Job.ID)
	_, stop := f.Stop.StopRequested()
	switch seen := disk.Exists(f.Folder.seen()); {
	case err != nil:
		return false, err
	case job == nil && seen:
		return false, step.Failed("the job vanished: Ray no longer knows %s", f.Job.ID)
	case job == nil && stop:
		*end = unheard
		return true, nil
	case job == nil:
		return false, f.submit(ctx)
	case !seen:
		return false, disk.Replace(f.Folder.seen(), nil, disk.Private)
	case job.Ended():
		return f.conclude(ctx, *job, end)
	case stop && !f.stopSent:
		err = f.client.StopJob(ctx, f.Job.ID)
		f.stopSent = err == nil
	}
	f.streaming = job.Status != "PENDING"
	return false, err
}

func (f *Follower) submit(ctx context.Context) error {
	submission, err := f.Job.submission(ctx, f.client)
	if err == nil {
		err = f.client.Submit(ctx, submission)
	}
	refusal, ok := errors.AsType[*ray.StatusError](err)
	switch {
	case err == nil:
		return disk.Replace(f.Folder.seen(), nil, disk.Private)
	case !ok:
	case refusal.Status == http.StatusBadRequest:
		return verdict.Newf(result.ExitInvalidInput, "Ray refused the job: %s", ray.Gist(refusal.Body))
	case refusal.Status == http.StatusRequestEntityTooLarge, refusal.Status == http.StatusForbidden:
		return verdict.Newf(result.ExitCluster, "the job cannot be submitted: %v", err)
	case refusal.Status == http.StatusInternalServerError:
		f.refused++
		if f.refused == refusals {
			return step.Failed("Ray cannot start the job: %s", ray.Gist(refusal.Body))
		}
	}
	return err
}

// conclude trusts the program's own last word over Ray's status. Without one, the
// job has not done its work, whatever Ray says.
func (f *Follower) conclude(ctx context.Context, job ray.Job, end *End) (bool, error) {
	err := f.drainLog(ctx)
	// With a 500 that lasts, the log has gone with its node.
	refusal, answered := errors.AsType[*ray.StatusError](err)
	gone := f.logFailure.Note(err) >= timeout.JobLog && answered && refusal.Status == http.StatusInternalServerError
	if err != nil && !gone {
		return false, err
	}
	switch said, err := disk.ReadJSON(f.Folder.Event("end"), end); {
	case said || err != nil:
		return said, err
	case job.Status == "STOPPED":
		*end = unheard
	case disk.Tail(f.Folder.Log(), 1) != "" && strings.Contains(job.Message, "entrypoint command failed"):
		*end = End{Code: result.ExitStepFailed, Reason: "the job failed", QuoteLog: true}
	default:
		message, _, _ := strings.Cut(job.Message, "last available logs")
		noResult := step.Failed("the job ended as %s with no result: %s", job.Status, ray.Gist(message))
		end.Code, end.Reason = verdict.Of(cmp.Or(ray.RuntimeEnvFailure(message), noResult))
	}
	return true, nil
}

// drainLog takes the rest of the log of a job that has ended. The stream that is open has
// it within seconds; only if that does not is the log read again from its start.
func (f *Follower) drainLog(ctx context.Context) error {
	ended := func() bool { return disk.Exists(f.Folder.Event("end")) }
	f.streaming = false
	if err := f.log.Wait(ctx, pollWholeLog, ended); err != nil || ended() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reconnectAfter)
	defer cancel()
	err := f.log.Drain(ctx)
	if ended() {
		return nil
	}
	return err
}
