// Package locust is the driver of Locust. A plugin of longhaul's in it keeps the window, and prints the samples.
package locust

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	pluginFile = "longhaul_locust.py"
	userFile   = "longhaul_locust_user.py"
	// bodyFile holds the request's body, beside the plugin.
	bodyFile = "longhaul_locust_body"
)

// ExitLocustfile is the exit code of a process of Locust that its locustfile has ended.
const ExitLocustfile = 40

// Driver runs Locust as one process or, in pods, as a master with workers.
type Driver struct{}

// settings gives the job as the plugin reads it.
func settings(job driver.Job) []byte {
	c := job.Config
	var good []int
	for status := 100; status < 600; status++ {
		if c.Statuses.Has(status) {
			good = append(good, status)
		}
	}
	settings := map[string]any{
		"url": request.WireURL(c.URL), "method": c.Method, "headers": append([]step.HeaderLine{}, c.HeaderLines()...),
		"query": append([]step.HeaderLine{}, c.QueryLines()...), "insecure": c.Insecure,
		"good_statuses": good, "body": c.Body, "contains": c.Contains, "locustfile": c.Locustfile != "",
		"request_timeout_s": c.RequestTimeout.Std().Seconds(), "rate_per_user": c.RatePerUser,
		"retries": c.Retries, "retry_on": c.RetryOn, "retry_backoff_s": c.RetryBackoff.Std().Seconds(),
		"drain_s": c.Drain().Seconds() + 1, "skip_s": c.Skip.Std().Seconds(), "duration_s": nil, "start": nil,
	}
	if planned, ok := series.Planned(c); ok {
		settings["duration_s"] = planned.Seconds()
	}
	if !job.Start.IsZero() {
		settings["start"] = float64(job.Start.UnixMicro()) / 1e6
	}
	encoded, _ := json.Marshal(settings) // The config has come out of JSON.
	return encoded
}

// locustfile is the one with the users, relative to the folder that Locust runs in.
func locustfile(c step.Load) string {
	if c.WorkingDir == "" {
		return path.Base(cmp.Or(string(c.Locustfile), userFile))
	}
	relative, _ := filepath.Rel(string(c.WorkingDir), string(c.Locustfile)) // It was checked with the test file.
	return relative
}

// Files implements [driver.PodDriver].
func (Driver) Files(job driver.Job) (map[string][]byte, error) {
	code := map[string][]byte{}
	add := func(from fs.FS, name string) (err error) {
		code[name], err = fs.ReadFile(from, name)
		return err
	}
	plugin, err := fs.Glob(programs.FS, "longhaul_locust*.py")
	for _, name := range plugin {
		err = errors.Join(err, add(programs.FS, name))
	}
	switch c := job.Config; {
	case c.Locustfile == "":
		body, bodyErr := request.Body(c.Request, job.Files)
		code[bodyFile] = body
		return code, errors.Join(err, bodyErr)
	case c.WorkingDir == "":
		return code, errors.Join(err, add(os.DirFS(filepath.Join(job.Files, path.Dir(string(c.Locustfile)))), locustfile(c)))
	}
	own := os.DirFS(filepath.Join(job.Files, string(job.Config.WorkingDir)))
	return code, errors.Join(err, fs.WalkDir(own, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return add(own, name)
	}))
}

// command is what all processes of Locust share.
func command(job driver.Job, paths driver.Paths, args ...string) driver.Command {
	return driver.Command{
		Settings: settings(job),
		Args:     slices.Concat(job.Config.Args, []string{"--locustfile=" + pluginFile + "," + locustfile(job.Config)}, args),
		Env: map[string]string{
			"LONGHAUL_JOB": paths.Settings, "LONGHAUL_FINISH": paths.Stop, "LONGHAUL_CSV": paths.Scratch, "PYTHONDONTWRITEBYTECODE": "1",
		},
		Dir: paths.Files,
	}
}

// leader is the master, or the only process.
func leader(job driver.Job, paths driver.Paths) driver.Command {
	users, host := strconv.Itoa(job.Config.Users), string(job.Config.URL)
	if job.Config.Locustfile != "" {
		host = strings.TrimSuffix(host, "/")
	}
	return command(job, paths, "--headless", "--only-summary", "--host="+host, "--users="+users, "--spawn-rate="+users,
		"--csv="+paths.Scratch, "--stop-timeout="+strconv.Itoa(int(job.Config.Drain().Seconds())+1))
}

// Leader implements [driver.PodDriver].
func (Driver) Leader(job driver.Job, paths driver.Paths) driver.Command {
	master := leader(job, paths)
	master.Args = append(master.Args, "--master", "--expect-workers="+strconv.Itoa(job.Config.Workers))
	return master
}

// Follower implements [driver.PodDriver].
func (Driver) Follower(job driver.Job, paths driver.Paths, leaderIP string) driver.Command {
	return command(job, paths, "--worker", "--master-host="+leaderIP)
}

// LocustfileError implements [driver.PodDriver].
func (Driver) LocustfileError(job driver.Job, exitCode int) func(tail string) string {
	if exitCode != ExitLocustfile || job.Config.Locustfile == "" {
		return nil
	}
	return lastError
}

// logLine matches a line of Locust's that is only news, and the time and host before any other.
var logLine = regexp.MustCompile(`(?m)^\[[\d :,-]+\] \S+?/(INFO/.*|\w+/[\w.]+: )`)

// lastError gives why Locust ended, from the end of what it printed.
func lastError(tail string) string {
	return ray.LastWords(logLine.ReplaceAllString(tail, ""))
}

// Run implements [driver.Driver]. It needs a writer with a folder.
func (d Driver) Run(job driver.Job, out *driver.SampleWriter) error {
	if out.Ended() {
		return nil
	}
	if at, _, known := out.WindowEnd(job); known && time.Now().After(at) {
		return out.End(at)
	}
	job.Start = out.Start()
	cmd, err := d.prepare(job, out.Folder)
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if cmd.Start() != nil {
		return fmt.Errorf("%s cannot be started", job.Program)
	}
	source, tail := strconv.Itoa(cmd.Process.Pid), ""
	for lines := bufio.NewReader(output); ; {
		line, readErr := lines.ReadString('\n')
		if err := out.Take(source, strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
		if !driver.IsSample(line) {
			tail = tail[max(len(tail)-8192, 0):] + line
		}
		if readErr != nil {
			break
		}
	}
	err = cmd.Wait()
	driver.DieIfSignalled(err)
	switch {
	case out.Ended():
		return nil
	case cmd.ProcessState.ExitCode() == ExitLocustfile:
		return out.FailLocustfile(lastError(tail))
	default:
		err = cmp.Or(err, errors.New("exit status 0"))
		return fmt.Errorf("%s ended before the window did (%w): %s", tool.Named(job.Config.Tool).Title, err, ray.LastWords(tail))
	}
}

// prepare writes Locust's files into the folder.
func (d Driver) prepare(job driver.Job, folder driver.Folder) (*exec.Cmd, error) {
	paths := driver.Paths{
		Settings: folder.Path("locust.json"), Stop: folder.StopPath(),
		Files: folder.Path("locust"), Scratch: folder.Path("locust-" + strconv.Itoa(os.Getpid())),
	}
	files, err := d.Files(job)
	for name, content := range files {
		file := filepath.Join(paths.Files, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), disk.Replace(file, content, disk.Private))
	}
	only := leader(job, paths)
	cmd := exec.Command(job.Program, only.Args...)
	cmd.Dir, cmd.Env = only.Dir, os.Environ()
	for name, value := range only.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, errors.Join(err, disk.Replace(paths.Settings, only.Settings, disk.Private))
}
