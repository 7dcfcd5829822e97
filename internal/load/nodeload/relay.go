package nodeload

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/runner"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
)

// Helper names the relay: the process on the worker's machine that stands in for a
// generator there, and writes down what the nodes print. The job goes on without it.
const Helper = "__relay_nodes"

// jobFile has the rayjob.Job that the relay completes and follows.
const jobFile = "ray-job.json"

func init() { driver.Serve(Helper, relay) }

// Prepare tells the relay how to reach Ray, and where the run notes its kills.
func Prepare(_ context.Context, _ machine.Host, run machine.Run, job *driver.Job) error {
	job.Site = kuberay.Folder(run.Kubernetes()).Site()
	c, err := kinds.Open(run)
	if err != nil {
		return err
	}
	return disk.WriteJSON(run.Path("steps", job.StepID, jobFile), rayjob.New(run, c.Dashboard(), job.StepID+".load", "nodes", nil))
}

func relay(ctx context.Context, load driver.Job, out *driver.SampleWriter) error {
	dir := out.Folder.Path("job-nodes")
	follower := &rayjob.Follower{Folder: rayjob.Folder(dir), Stop: out.Folder.Mailbox}
	sending, err := prepare(ctx, load, out.Folder, dir, &follower.Job)
	if err != nil {
		return err
	}
	if err := out.Write(series.Sample{Kind: series.Nodes, Nodes: sending.Nodes}); err != nil {
		return err
	}
	losses := &losses{out, kuberay.Folder(filepath.Dir(load.Site)), sending, map[string]bool{}}
	follower.Divert = func(line string) (bool, error) {
		prefix, rest, _ := strings.Cut(line, " ")
		switch node, text, _ := strings.Cut(rest, " "); prefix + " " {
		case linePrefix:
			return true, losses.take(node, text)
		case lostPrefix:
			return true, losses.lose(node, ray.Gist(text))
		default:
			return false, out.Logf("%s", line)
		}
	}
	end := follower.Run(ctx)
	// A job that has given its own reason did not die with the head.
	if end.Code == result.ExitStepFailed && !disk.Exists(follower.Folder.Event("end")) {
		if killed, err := losses.loseJob(); killed {
			return errors.Join(err, out.Write(series.Sample{Kind: series.Over, Start: time.Now().UTC(), Final: true}))
		}
	}
	if end.Code != 0 {
		return end.Err()
	}
	// The collector fails a node that has no End by now, unless the load had not begun.
	return out.Write(series.Sample{Kind: series.Over, Start: time.Now().UTC(), Final: !end.Stopped})
}

// prepare gives a successor the same nodes.
func prepare(ctx context.Context, load driver.Job, folder driver.Folder, dir string, job *rayjob.Job) (*Sending, error) {
	sending, settled := &Sending{}, filepath.Join(dir, "job.json")
	job.Args = sending
	if found, err := disk.ReadJSON(settled, job); found || err != nil {
		return sending, err
	}
	_, err := disk.ReadJSON(folder.Path(jobFile), job)
	if err == nil {
		err = disk.Mkdir(dir)
	}
	if err != nil {
		return nil, err
	}
	config := load.Config
	*sending = Sending{Helper: runner.RemoteHelper, JobFile: driver.JobFile, Grace: protocol.FinishGrace(config), ReportLosses: true}
	if tool.Named(config.Tool).Program != nil {
		sending.Tool = config.Tool
	}
	if err := sending.Choose(ctx, job.Access, &config.Request, config.Spread); err != nil {
		return nil, err
	}
	pinned, err := os.Executable()
	if err == nil {
		err = sending.Provision(job, &config.Request, config.Binary, pinned, load.Files)
	}
	if err != nil {
		return nil, err
	}
	sending.Job = driver.Job{Config: config, Program: sending.Tool}
	return sending, disk.WriteJSON(settled, job)
}

// noticedWithin is how long Ray may go on listing a node whose pod was killed.
const noticedWithin = 2 * time.Minute

// losses tells the senders that the run's own kills took from those that died.
type losses struct {
	out     *driver.SampleWriter
	kills   kuberay.Folder
	sending *Sending
	written map[string]bool
}

func (l *losses) killedSince(node string, since time.Time) bool {
	i := slices.IndexFunc(l.sending.Nodes, func(n series.Node) bool { return n.ID == node })
	if i < 0 {
		return false
	}
	_, sent := l.kills.LastKill(l.sending.Nodes[i].IP)
	_, sentToNode := l.kills.LastKill(node)
	return sent.After(since) || sentToNode.After(since)
}

// take passes on a line of a node's, unless that is dying of a kill: its own proxy
// goes down with it, and those failures say nothing about the service.
func (l *losses) take(node, line string) error {
	if l.killedSince(node, l.sending.PlacedAt) {
		return l.write(node, "")
	}
	return l.out.TakeFromNode(node, line)
}

// lose is for a node that the job has lost.
func (l *losses) lose(node, cause string) error {
	if l.killedSince(node, l.sending.PlacedAt.Add(-noticedWithin)) {
		return l.write(node, "")
	}
	return l.write(node, "the sender was lost: "+cause)
}

// loseJob says whether a kill took the head, and with it the job and all its senders.
func (l *losses) loseJob() (killed bool, err error) {
	if _, sent := l.kills.LastKill(kuberay.Head); !sent.After(l.sending.PlacedAt) {
		return false, nil
	}
	for _, node := range l.sending.Nodes {
		if err := l.write(node.ID, ""); err != nil {
			return true, err
		}
	}
	return true, nil
}

func (l *losses) write(node, fatal string) error {
	if l.written[node] {
		return nil
	}
	l.written[node] = true
	return l.out.Write(series.Sample{Kind: series.Lost, Source: node, Fatal: fatal})
}
