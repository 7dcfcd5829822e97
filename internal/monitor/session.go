package monitor

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/monitor/raylog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
	"github.com/longhaul-tests/longhaul/result"
)

const mostExceptions = 8

// Session is an attempt's monitor, as a worker sees it. Every method may be called twice, even at once.
type Session struct {
	run   machine.Run
	files reexec.Folder[Config, Report]
}

// Open touches nothing.
func Open(run machine.Run) Session {
	return Session{run, task.At(run.Path("monitor-" + strconv.Itoa(run.Env.Attempt)))}
}

func (s Session) supervisor() machine.Supervisor {
	name := "monitor.attempt-" + strconv.Itoa(s.run.Env.Attempt)
	return machine.Supervisor{Run: s.run, Name: name, What: "the monitor", Task: s.files.Mailbox, MaxRestarts: 100, Stalled: s.stalled}
}

// stalled says that the process has written no report for longer than any round takes.
func (s Session) stalled(status machine.Status) bool {
	for _, path := range []string{string(status.Process), s.files.Path(task.OutputFile)} {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) < timeout.MonitorEnd {
			return false
		}
	}
	return true
}

// Start returns after the first round, so that what was dead before the steps is not held against them.
func (s Session) Start(ctx context.Context, config Config) error {
	if err := errors.Join(disk.Mkdir(s.files.Dir), s.files.WriteInput(config)); err != nil {
		return err
	}
	return poll.Until(ctx, 50*time.Millisecond, func() (bool, error) {
		_, looked, err := machine.Poll(ctx, s.supervisor(), s.files)
		return looked, err
	})
}

// Note tells the monitor of the steps. A call that comes late cannot undo what a later one has said.
func (s Session) Note(ctx context.Context, course protocol.Course) error {
	lock, err := disk.Lock(ctx, s.files.Path(courseFile+".lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	var known protocol.Course
	if _, err := disk.ReadJSON(s.files.Path(courseFile), &known); err != nil || known.Outlook != "" {
		return err
	}
	for _, span := range course.Steps {
		if i := slices.IndexFunc(known.Steps, func(k protocol.StepSpan) bool { return k.ID == span.ID }); i < 0 {
			known.Steps = append(known.Steps, span)
		} else if !span.To.IsZero() {
			known.Steps[i] = span
		}
	}
	course.Steps = known.Steps
	return disk.WriteJSON(s.files.Path(courseFile), course)
}

// AwaitFinding keeps the monitor running and saves its series. It returns at once for a default gate that has
// failed beyond doubt. Other news waits longer as the run ages, since each return adds to its history.
func (s Session) AwaitFinding(ctx context.Context, seen string) (out protocol.Monitored, err error) {
	began := time.Now()
	var saveAt time.Time
	var exceptions []result.Finding
	err = poll.Until(ctx, time.Second, func() (bool, error) {
		report, err := s.latest(ctx)
		if err != nil || report.Final {
			return false, err
		}
		age := time.Since(report.Began)
		if time.Now().After(saveAt) {
			saveAt = time.Now().Add(min(5*time.Second+age/20, time.Minute))
			_ = s.shipSeries(ctx) // A later save makes up for it.
			exceptions, _ = s.exceptions(ctx, report.Began, "")
			for i := range exceptions {
				exceptions[i].Traceback = "" // The record is saved often, and only its last version needs them.
			}
		}
		out = s.join(report, exceptions)
		return len(out.Gates) > 0 || out.Digest != seen && time.Since(began) > age/20, nil
	})
	return out, err
}

// latest restarts a monitor that was lost before its last look.
func (s Session) latest(ctx context.Context) (Report, error) {
	status, err := s.supervisor().Status()
	if err != nil {
		return Report{}, err
	}
	report, _, err := s.files.Output()
	if err != nil || report.Final {
		return report, err
	}
	return report, s.supervisor().Reconcile(ctx, status)
}

// Stop has the last look taken, and stores the evidence. SaveLogs brings the cluster's stored logs up to date.
func (s Session) Stop(ctx context.Context, course protocol.Course, saveLogs func(context.Context) error) (protocol.Monitored, error) {
	if err := s.Note(ctx, course); err != nil {
		return protocol.Monitored{}, err
	}
	if err := s.files.RequestStop(0); err != nil {
		return protocol.Monitored{}, err
	}
	within := timeout.MonitorEnd
	if course.Outlook != protocol.MayPass {
		within = timeout.LastLook
	}
	var report Report
	err := poll.Policy{Every: 50 * time.Millisecond, Within: within}.Until(ctx, func(ctx context.Context) (_ bool, err error) {
		report, err = s.latest(ctx)
		return report.Final, err
	})
	if errors.Is(err, poll.ErrTimeout) {
		err = verdict.New(result.ExitLost, "the monitor did not finish its last look")
	}
	if err != nil && course.Outlook == protocol.MayPass {
		return protocol.Monitored{}, err
	}
	// What follows only explains the verdict, so a store that fails is left to the saving of the result.
	ctx, cancel := context.WithTimeout(ctx, timeout.LastLook)
	defer cancel()
	_ = errors.Join(s.shipSeries(ctx), s.saveEvidence(ctx, report), saveLogs(ctx))
	tails, _ := os.ReadFile(s.files.Path(tailsFile))
	exceptions, _ := s.exceptions(ctx, report.Began, string(tails))
	return s.join(report, exceptions), nil
}

func (s Session) shipSeries(ctx context.Context) error {
	files := func() map[string]string { return map[string]string{"": s.files.Path(seriesFile)} }
	return logship.Shipper{Store: s.run.Store, Chunks: s.run.Keys.ClusterSeries(), Cursor: s.files.Path("series-cursor.json"), Files: files}.Ship(ctx)
}

func (s Session) saveEvidence(ctx context.Context, report Report) (err error) {
	if len(report.Traces) > 0 {
		err = store.PutJSON(ctx, s.run.Store, s.run.Keys.LeakTraces(), report.Traces)
	}
	if stacks, _ := os.ReadFile(s.files.Path(stacksFile)); len(stacks) > 0 {
		err = errors.Join(err, store.Put(ctx, s.run.Store, s.run.Keys.Stacks(), stacks))
	}
	return err
}

// exceptions goes on reading the cluster's stored logs, and adds the tails of those that are not stored.
func (s Session) exceptions(ctx context.Context, since time.Time, tails string) ([]result.Finding, error) {
	var read struct {
		Chunks int           `json:"chunks"`
		Errors raylog.Errors `json:"errors"`
	}
	path := s.files.Path("exceptions.json")
	if _, err := disk.ReadJSON(path, &read); err != nil {
		return nil, err
	}
	if s.run.Cluster == protocol.KindLocal {
		_, read.Errors.Zone = time.Now().Zone()
	}
	before := read.Chunks
	chunk, err := s.run.Store.Get(ctx, s.run.Keys.ClusterLog().Key(read.Chunks+1))
	for ; err == nil; chunk, err = s.run.Store.Get(ctx, s.run.Keys.ClusterLog().Key(read.Chunks+1)) {
		read.Errors.Add("cluster", string(chunk))
		read.Chunks++
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if read.Chunks > before {
		err = errors.Join(err, disk.WriteJSON(path, read))
	}
	read.Errors.Add("serve", tails)
	if s.run.Cluster != protocol.KindLocal {
		since = time.Time{} // The zone of its nodes is not known.
	}
	findings := read.Errors.Findings(since, time.Time{})
	return findings[:min(len(findings), mostExceptions)], err
}

func (s Session) join(report Report, exceptions []result.Finding) protocol.Monitored {
	out := report.Monitored
	out.Cluster.Attempt, out.Cluster.Findings = s.run.Env.Attempt, append(out.Cluster.Findings, exceptions...)
	var keys []string
	for _, f := range out.Cluster.Findings {
		keys = append(keys, fmt.Sprint(f.Kind, f.Role, f.Name, f.Node, f.Minor))
	}
	if slices.Sort(keys); len(keys) > 0 {
		out.Digest = fmt.Sprint(crc32.ChecksumIEEE(fmt.Append(nil, keys)))
	}
	return out
}
