package nodeload

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
)

// Helper names the relay: the process on the worker's machine that stands in for a
// generator there, and writes down what the nodes print. The job goes on without it.
const Helper = "__relay_nodes"

// JobFile is the path of the rayjob.Job that the relay completes and follows.
func JobFile(folder generator.Folder) string { return filepath.Join(string(folder), "ray-job.json") }

func init() {
	reexec.Helper(Helper, func(dir string) error {
		folder := generator.Folder(dir)
		return folder.NoteFailure(relay(context.Background(), folder))
	})
}

func relay(ctx context.Context, folder generator.Folder) error {
	lock, err := folder.Claim()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	dir := filepath.Join(string(folder), "job-nodes")
	follower := &rayjob.Follower{Folder: rayjob.Folder(dir), StopFile: folder.FinishRequest()}
	sending, err := prepare(ctx, folder, dir, &follower.Job)
	if err != nil {
		return err
	}
	if err := folder.Write(series.Sample{Kind: series.Nodes, Nodes: sending.Nodes}); err != nil {
		return err
	}
	var load generator.Job
	if _, err := disk.ReadJSON(folder.Job(), &load); err != nil {
		return err
	}
	losses := &losses{folder, kuberay.Folder(filepath.Dir(load.Site)), sending, map[string]bool{}}
	follower.Divert = func(line string) (bool, error) {
		prefix, rest, _ := strings.Cut(line, " ")
		switch node, text, _ := strings.Cut(rest, " "); prefix + " " {
		case linePrefix:
			return true, losses.take(node, text)
		case lostPrefix:
			return true, losses.lose(node, ray.Gist(text))
		default:
			return false, disk.Append(folder.Log(), []byte(line+"\n"))
		}
	}
	end := follower.Run(ctx)
	// A job that has given its own reason did not die with the head.
	if end.Code == result.ExitStepFailed && !disk.Exists(follower.Folder.Event("end")) {
		if killed, err := losses.loseJob(); killed {
			return errors.Join(err, folder.Write(series.Sample{Kind: series.Over, Start: time.Now().UTC(), Final: true}))
		}
	}
	if end.Code != 0 {
		return end.Err()
	}
	// The collector fails a node that has no End by now, unless the load had not begun.
	return folder.Write(series.Sample{Kind: series.Over, Start: time.Now().UTC(), Final: !end.Stopped})
}

// prepare gives a successor the same nodes.
func prepare(ctx context.Context, folder generator.Folder, dir string, job *rayjob.Job) (*Sending, error) {
	sending, settled := &Sending{}, filepath.Join(dir, "job.json")
	job.Args = sending
	if found, err := disk.ReadJSON(settled, job); found || err != nil {
		return sending, err
	}
	var load generator.Job
	_, err := disk.ReadJSON(folder.Job(), &load)
	if err == nil {
		_, err = disk.ReadJSON(JobFile(folder), job)
	}
	if err == nil {
		err = disk.Mkdir(dir)
	}
	if err != nil {
		return nil, err
	}
	config := load.Config
	*sending = Sending{Helper: generator.PodHelper, JobFile: filepath.Base(folder.Job()), Grace: protocol.FinishGrace(config), ReportLosses: true}
	if config.Tool != "builtin" {
		sending.Tool = config.Tool
	}
	if err := sending.Place(ctx, job.Access, &config.Request, config.Spread); err != nil {
		return nil, err
	}
	pinned, err := os.Executable()
	if err == nil {
		err = sending.Equip(job, &config.Request, config.Binary, pinned, load.Files)
	}
	if err != nil {
		return nil, err
	}
	sending.Job = generator.Job{Config: config, Program: sending.Tool}
	return sending, disk.WriteJSON(settled, job)
}
