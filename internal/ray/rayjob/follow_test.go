package rayjob

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// followerOf follows a job that has ended, on a dashboard that gives its record and its log.
func followerOf(t *testing.T, record []byte, log string) *Follower {
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/logs") {
			_ = json.NewEncoder(w).Encode(map[string]string{"logs": log})
		} else {
			_, _ = w.Write(record)
		}
	}))
	t.Cleanup(dashboard.Close)
	return newFollower(t, Access{Attached: &protocol.AttachCluster{Address: dashboard.URL}})
}

func newFollower(t *testing.T, access Access) *Follower {
	dir := t.TempDir()
	return &Follower{Job: Job{ID: "job", Program: "script", Access: access}, Folder: Folder(dir), Stop: followTask.At(dir).Mailbox}
}

const lastWord = "longhaul-event end {}\n"

// runsFor is a job that prints a line at its start and one at its end. In between, it is as `change` leaves it.
func runsFor(length time.Duration, change func(at time.Duration, now *moment)) func(time.Duration, calls) moment {
	return func(at time.Duration, c calls) moment {
		now := moment{status: "RUNNING", log: "begun\n"}
		switch {
		case c.submits == 0:
			now = moment{}
		case c.stops > 0:
			now = moment{status: "STOPPED", log: "begun\n" + `longhaul-event end {"stopped": true, "cut": true}` + "\n"}
		case at >= length:
			now = moment{status: "SUCCEEDED", log: "begun\ndone\n" + lastWord}
		}
		if change != nil {
			change(at, &now)
		}
		return now
	}
}

func TestHowAFollowerEnds(t *testing.T) {
	const minute = time.Minute
	from := func(start, end time.Duration, change func(*moment)) func(time.Duration, calls) moment {
		return runsFor(30*minute, func(at time.Duration, now *moment) {
			if start <= at && at < end {
				change(now)
			}
		})
	}
	fails := func(status int) func(*moment) { return func(now *moment) { now.failAll = status } }
	for name, c := range map[string]struct {
		story func(time.Duration, calls) moment
		// A stop with that grace is asked for after two minutes.
		grace   *time.Duration
		after   time.Duration
		want    End
		log     string
		submits int
	}{
		"an outage of 14 minutes": {story: from(minute, 15*minute, fails(502)), after: 30 * minute, log: "begun\ndone\n"},
		"no WebSocket":            {story: from(0, time.Hour, func(now *moment) { now.noStream = true }), after: 30 * minute, log: "begun\ndone\n"},
		"a stream that is dead at the end": {
			story: from(25*minute, time.Hour, func(now *moment) { now.deadBefore = 25 * minute }), after: 30 * minute, log: "begun\ndone\n",
		},
		"a proxy that stays away": {
			story: from(minute, time.Hour, fails(502)), after: 16 * minute, want: End{Code: 16, Reason: "has not answered for 15m.*502"},
		},
		"a dashboard that stays broken": {
			story: from(minute, time.Hour, fails(500)), after: 16 * minute, want: End{Code: 40, Reason: "has not answered for 15m.*500"},
		},
		"a dashboard that hangs": {
			story: from(minute, time.Hour, func(now *moment) { now.hang = true }),
			after: 16 * minute, want: End{Code: 40, Reason: "has not answered for 15m"},
		},
		"a cancel in an outage": {
			story: from(90*time.Second, time.Hour, fails(502)), grace: new(time.Duration(0)), after: 150 * time.Second,
			want: End{Stopped: true, Cut: true, Unheard: true, Cancelled: true, Unreachable: "Ray's dashboard answered 502: away"},
		},
		"a finish in an outage": {
			story: from(minute, 10*minute, fails(502)), grace: new(minute), after: 10 * minute, want: End{Stopped: true, Cut: true},
		},
		"a stop from outside": {
			story: from(minute, time.Hour, func(now *moment) { now.status = "STOPPED" }), after: minute,
			want: End{Code: 16, Reason: "stopped from outside", Stopped: true, Cut: true, Unheard: true},
		},
		"a head that forgets the job": {
			story: from(minute, time.Hour, func(now *moment) { now.status = "" }), after: minute, want: End{Code: 40, Reason: "vanished"},
		},
		"a log that has gone with its node": {
			story: from(minute, time.Hour, func(now *moment) { now.status, now.failLog = "FAILED", 500 }), after: 2 * minute,
			want: End{Code: 40, Reason: "ended as FAILED with no result"},
		},
		"a submission that Ray keeps failing": {
			story: from(0, time.Hour, func(now *moment) { *now = moment{failSubmit: 500} }), submits: refusals,
			want: End{Code: 40, Reason: "Ray cannot start the job"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, f := newDashboard(t, c.story), newFollower(t, Access{Attached: &protocol.AttachCluster{}})
				f.Job.Access = d.through(f.Job.Access)
				if c.grace != nil {
					time.AfterFunc(2*minute, func() { assert.NoError(t, f.Stop.RequestStop(*c.grace)) })
				}
				end := f.Run(t.Context())
				assert.WithinDuration(t, d.began.Add(c.after), end.At, 15*time.Second)
				assert.Regexp(t, cmp.Or(c.want.Reason, "^$"), end.Reason)
				c.want.Reason, c.want.At = end.Reason, end.At
				assert.Equal(t, c.want, end)
				d.now(func(made *calls) { assert.Equal(t, max(c.submits, 1), made.submits) })
				if c.log != "" {
					assert.Equal(t, c.log, disk.Tail(f.Folder.Log(), 100))
				}
			})
		})
	}
}

func TestASuccessorTakesUpTheJobAndItsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, first := newDashboard(t, runsFor(2*time.Minute, nil)), newFollower(t, Access{})
		first.Job.Access = d.through(first.Job.Access)
		successor := *first
		ctx, kill := context.WithTimeout(t.Context(), time.Minute)
		defer kill()
		first.Run(ctx)
		require.NoError(t, disk.Append(first.Folder.Log(), []byte("written after the cursor\n")))
		require.NoError(t, successor.Run(t.Context()).Err())
		assert.Equal(t, "begun\ndone\n", disk.Tail(first.Folder.Log(), 100))
		d.now(func(made *calls) { assert.Equal(t, 1, made.submits) })
	})
}

// The records are Ray 2.54's.
func TestARuntimeEnvThatFailsNamesItsCause(t *testing.T) {
	for name, want := range map[string]End{
		"index-closed":      {Code: 14, Reason: "package index cannot be reached: .*port=1.*Connection refused"},
		"package-missing":   {Code: 14, Reason: "No matching distribution found for leftpad"},
		"requirements-file": {Code: 11, Reason: "^the test is at fault: .*requirements.txt is not a valid file"},
	} {
		record, err := os.ReadFile(filepath.Join("testdata", name+".json"))
		require.NoError(t, err)
		end := followerOf(t, record, "").Run(t.Context())
		assert.Equal(t, want.Code, end.Code, name)
		assert.Regexp(t, want.Reason, end.Reason)
	}
	crash := `{"status": "FAILED", "message": "Failed to set up runtime environment.\nThe agent died."}`
	assert.Equal(t, 40, followerOf(t, []byte(crash), "").Run(t.Context()).Code)
}

func TestOnlyALostWayToAKubeRayClusterIsTheInfrastructures(t *testing.T) {
	for err, want := range map[error]int{
		&ray.StatusError{Status: 503, Body: ray.NoKubernetes + "refused"}: 16,
		&net.OpError{Op: "dial", Err: os.ErrClosed}:                       16,
		&ray.StatusError{Status: 502, Body: "the head cannot be reached"}: 40,
		context.DeadlineExceeded:                                          40,
	} {
		code, _ := verdict.Of(Access{}.Unanswered(err))
		assert.Equal(t, want, code, err)
		code, _ = verdict.Of(Access{Local: true}.Unanswered(err))
		assert.Equal(t, 40, code, err)
	}
}
