package rayjob

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

type scriptCase struct {
	run               string
	durationS, stallS float64
	// stoppedBy is who sends SIGTERM to all, once the script has printed "ready": a finish, a cancel or a shutdown.
	stoppedBy string
	graceS    float64
	code      int
	// said matches the reason, or else the note.
	said string
}

const report = `echo '{"n": 1}' > $TEST_OUTPUT_JSON; `

// onSIGTERM is a script whose last command has a handler, and is not its only one.
func onSIGTERM(handler string) string {
	return `python3 -c 'import os, signal, sys, time
def handle(*_):
    ` + handler + `
signal.signal(signal.SIGTERM, handle)
print("ready")
while True: time.sleep(0.05)'; echo done`
}

var scriptCases = map[string]scriptCase{
	"a good one":             {run: report + "[[ a == a ]]"},
	"a failure, then more":   {run: "false; echo done", code: 40, said: "exited with 1"},
	"a failure in a pipe":    {run: "false | tee log", code: 40, said: "exited with 1"},
	"no success":             {run: `echo '{"success": false}' > $TEST_OUTPUT_JSON`, code: 40, said: `"success": false`},
	"a mistyped program":     {run: "./upgarde.sh", code: 11, said: "the test is at fault: .*upgarde.sh"},
	"a mistyped Python file": {run: "python3 scirpt.py", code: 11, said: "can't open file .*scirpt.py"},
	"a syntax error":         {run: "if then", code: 11, said: "syntax error"},
	"the product's own 127":  {run: "sh -c missing", code: 40, said: "exited with 127"},
	"too much output":        {run: `printf '{"a": "%200000s"}' > $TEST_OUTPUT_JSON`, code: 11, said: "larger than 128 KiB"},

	"the same report to the end": {run: "while true; do " + report + "sleep 0.2; done", durationS: 4},
	"an early end":               {run: report, durationS: 3600, said: "ended by itself after .* of its 1h"},
	"a hang":                     {run: report + "sleep 600", durationS: 8, code: 40, said: "seems to have hung"},
	"a hang amid noise":          {run: report + "while sleep 0.2; do echo warning; done", durationS: 8, code: 40, said: "seems to have hung"},
	"a pause that is allowed":    {run: report + "sleep 600", durationS: 8, stallS: 600},
	"half an output": {
		run: report + `sleep 1.5; printf '{"n": ' > $TEST_OUTPUT_JSON; echo ready; sleep 600`, stoppedBy: "finish", stallS: 600, code: 40, said: "is not JSON",
	},

	"Ray's handler":           {run: onSIGTERM("sys.exit(15)"), stoppedBy: "finish"},
	"a last check that holds": {run: onSIGTERM("sys.exit(0)"), stoppedBy: "finish"},
	"a last check that fails": {run: onSIGTERM(`time.sleep(3); sys.exit("it leaked")`), stoppedBy: "finish", code: 40, said: "on SIGTERM, the job exited with 1: .*it leaked"},
	"a trap that fails":       {run: "trap 'exit 1' TERM; sleep 600 & wait", durationS: 3, code: 40, said: "on SIGTERM, the job exited with 1"},
	"no end on SIGTERM":       {run: onSIGTERM("pass"), stoppedBy: "finish", graceS: 1, code: 40, said: "did not end within 1 s"},
	"a cancel":                {run: onSIGTERM("sys.exit(1)"), stoppedBy: "cancel"},
	"a shutdown":              {run: onSIGTERM("sys.exit(0)"), stoppedBy: "shutdown", code: 16, said: "stopped from outside"},
	// The program's own signal comes only when the script is gone.
	"a shutdown that reaches the script first": {
		run: `(while kill -0 $$; do sleep 0.05; done; kill $PPID) & trap 'exit 0' TERM; kill $$`, code: 16, said: "stopped from outside",
	},
}

// runAsRayWould gives the log of the job's entry point.
func (c scriptCase) runAsRayWould(t *testing.T) string {
	entrypoint, err := Job{Program: "script", Args: map[string]any{
		"run": c.run, "grace_s": cmp.Or(c.graceS, 60), "duration_s": c.durationS, "duration": "1h", "stall_timeout_s": c.stallS, "stall_timeout": "10m",
		"site": "", "kill": false, "artifacts": map[string]any{"patterns": nil, "files": 0, "bytes": 0},
	}}.entrypoint()
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer func() { _ = log.Close() }()
	job := exec.Command("sh", "-c", strings.Replace(entrypoint, "exec python ", "exec python3 ", 1))
	job.Dir, job.Stdout, job.Stderr, job.SysProcAttr = t.TempDir(), log, log, &syscall.SysProcAttr{Setsid: true}
	job.Env = append(os.Environ(), "RAY_ADDRESS=127.0.0.1:1", "RAY_TMPDIR="+t.TempDir())
	require.NoError(t, job.Start())
	if c.stoppedBy != "" {
		assert.Eventually(t, func() bool { return strings.Contains(disk.Tail(log.Name(), 4096), "ready\n") }, time.Minute, 20*time.Millisecond)
		require.NoError(t, syscall.Kill(-job.Process.Pid, syscall.SIGTERM))
	}
	_ = job.Wait() // The log has its last word.
	return disk.Tail(log.Name(), 1<<20)
}

func TestHowAScriptIsJudged(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	for name, c := range scriptCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := followerOf(t, []byte(`{"status": "SUCCEEDED"}`), c.runAsRayWould(t))
			if grace, asked := map[string]time.Duration{"finish": time.Minute, "cancel": 0}[c.stoppedBy]; asked {
				require.NoError(t, f.Stop.RequestStop(grace))
			}
			end := f.Run(t.Context())
			require.FileExists(t, f.Folder.Event("end"), disk.Tail(f.Folder.Log(), 4096))
			code, reason := end.Code, end.Reason
			if _, err := f.Folder.Metrics(!end.Cut); code == 0 && err != nil {
				code, reason = verdict.Of(outputjson.Verdict(err))
			}
			assert.Equal(t, c.code, code, reason)
			assert.Regexp(t, cmp.Or(c.said, "^$"), cmp.Or(reason, end.Note))
		})
	}
}
