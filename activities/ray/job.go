package ray

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// reportEvery keeps a script that writes all the time from filling its step's history.
	reportEvery = 5 * time.Second
	// stopGrace is a script's time for its last check, after SIGTERM.
	stopGrace = 30 * time.Second
)

// followJob returns when the script's output has changed, or it has ended. A second
// call finds the job.
func (a activities) followJob(ctx context.Context, in protocol.FollowInput) (protocol.Followed, error) {
	run, c, err := a.open(in.Env)
	if err != nil {
		return protocol.Followed{}, err
	}
	job, err := rayjob.Open(run, in.StepID, in.StepID+rayjob.ScriptSuffix)
	if err == nil {
		err = defineScript(job, run, c.Dashboard(), in.Config)
	}
	if err != nil {
		return protocol.Followed{}, err
	}
	began := time.Now()
	end, err := job.Await(ctx, func() bool {
		return (in.Seen == "" || time.Since(began) > reportEvery) && digestOf(job) != in.Seen
	})
	if err != nil {
		return protocol.Followed{}, err
	}
	followed := protocol.Followed{Digest: digestOf(job)}
	followed.Output, err = job.Metrics(end != nil && !end.Cut)
	if end == nil {
		return followed, nil // Only the last output has to be readable.
	}
	followed.Ended, followed.Stopped, followed.Unheard, followed.Output.EndedAt = true, end.Stopped, end.Unheard, end.At
	followed.Unreachable, followed.Output.Note = end.Unreachable, end.Note
	if in.Config.Prepare && end.Code == result.ExitStepFailed {
		end.Code = result.ExitPrepareFailed
	}
	kept, _, keepErr := run.KeepArtifacts(ctx, in.StepID, machine.FindArtifacts(job.Artifacts(), []string{"*"}, time.Time{}))
	if followed.Output.Artifacts = kept; keepErr != nil {
		return followed, keepErr
	}
	if end.Code != 0 {
		return followed, verdict.New(end.Code, end.Reason, followed.Output)
	} else if err != nil && !end.Cancelled {
		return followed, outputjson.Verdict(err, followed.Output)
	}
	return followed, nil
}

func defineScript(job rayjob.Handle, run machine.Run, access rayjob.Access, config step.Job) error {
	script, env := string(config.Run), map[string]step.Header{}
	maps.Copy(env, config.Env)
	if *config.SmokeTest {
		script, env["IS_SMOKE_TEST"] = strings.TrimSpace(script)+" --smoke-test", step.Header{Text: "1"}
	}
	// Ray would kill the job 3 s after it asked it to stop.
	env["RAY_JOB_STOP_WAIT_TIME_S"] = step.Header{Text: strconv.Itoa(int(stopGrace.Seconds()) + 10)}
	site, err := fs.ReadFile(programs.FS, "longhaul_site.py")
	if err != nil {
		return err
	}
	args := map[string]any{
		"site": string(site), "kill": config.Kill,
		"artifacts": map[string]any{"patterns": config.Artifacts, "files": protocol.MaxArtifacts, "bytes": protocol.MaxArtifactBytes},
		"run":       script, "grace_s": stopGrace.Seconds(), "duration_s": 0, "duration": config.Duration,
		"stall_timeout_s": config.StallTimeout.Std().Seconds(), "stall_timeout": config.StallTimeout,
	}
	if config.Duration != step.Forever {
		args["duration_s"] = config.Duration.Std().Seconds()
	}
	return job.Define(access, "script", args, func(j *rayjob.Job) error {
		j.RuntimeEnv, j.Env = config.RuntimeEnv, env
		if config.WorkingDir == "" {
			return nil
		}
		name, err := bundle.WriteZip(os.DirFS(run.Path("files", string(config.WorkingDir))), "", run.Path())
		j.Package = run.Path(name)
		return err
	})
}

func digestOf(job rayjob.Handle) string {
	content, _ := os.ReadFile(job.Event("readable"))
	if len(content) == 0 {
		return ""
	}
	return manifest.Digest(string(content))
}

// stopJob leaves it to the follower to tell Ray. A second call does nothing.
func (a activities) stopJob(_ context.Context, in protocol.StopInput) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.None{}, err
	}
	job, err := rayjob.Open(run, in.StepID, in.StepID+rayjob.ScriptSuffix)
	if err == nil {
		err = job.Stop(in.Grace)
	}
	return protocol.None{}, err
}
