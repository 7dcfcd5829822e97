package generator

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
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	locustPlugin = "longhaul_locust.py"
	locustUser   = "longhaul_locust_user.py"
	// locustBody holds the request's body, beside the plugin.
	locustBody = "longhaul_locust_body"
)

// ExitLocustfile is the exit code of a process of Locust that its locustfile has ended.
const ExitLocustfile = 40

// Locust is how Locust is started for a job, here or in pods.
type Locust struct{ Job }

// Settings gives the job as longhaul's plugin reads it.
func (l Locust) Settings() []byte {
	c := l.Config
	var good []int
	for status := 100; status < 600; status++ {
		if c.Statuses.Has(status) {
			good = append(good, status)
		}
	}
	settings := map[string]any{
		"url": request.WireURL(c.URL), "method": c.Method, "headers": append([]step.HeaderLine{}, c.HeaderLines()...), "insecure": c.Insecure,
		"query": append([]step.HeaderLine{}, c.QueryLines()...), "good_statuses": good, "body": c.Body, "contains": c.Contains, "locustfile": c.Locustfile != "",
		"request_timeout_s": c.RequestTimeout.Std().Seconds(), "rate_per_user": c.RatePerUser,
		"retries": c.Retries, "retry_on": c.RetryOn, "retry_backoff_s": c.RetryBackoff.Std().Seconds(),
		"drain_s": c.Drain().Seconds() + 1, "skip_s": c.Skip.Std().Seconds(), "duration_s": nil, "start": nil,
	}
	if planned, ok := series.Planned(c); ok {
		settings["duration_s"] = planned.Seconds()
	}
	if !l.Start.IsZero() {
		settings["start"] = float64(l.Start.UnixMicro()) / 1e6
	}
	encoded, _ := json.Marshal(settings) // The config has come out of JSON.
	return encoded
}

// locustfile is the one with the users, relative to the folder that Locust runs in.
func (l Locust) locustfile() string {
	if l.Config.WorkingDir == "" {
		return path.Base(cmp.Or(string(l.Config.Locustfile), locustUser))
	}
	relative, _ := filepath.Rel(string(l.Config.WorkingDir), string(l.Config.Locustfile)) // It was checked with the test file.
	return relative
}

// Code gives the files of the folder that Locust runs in, by their paths.
func (l Locust) Code() (map[string][]byte, error) {
	code := map[string][]byte{}
	add := func(from fs.FS, name string) (err error) {
		code[name], err = fs.ReadFile(from, name)
		return err
	}
	plugin, err := fs.Glob(programs.FS, "longhaul_locust*.py")
	for _, name := range plugin {
		err = errors.Join(err, add(programs.FS, name))
	}
	switch c := l.Config; {
	case c.Locustfile == "":
		body, bodyErr := request.Body(c.Request, l.Files)
		code[locustBody] = body
		return code, errors.Join(err, bodyErr)
	case c.WorkingDir == "":
		return code, errors.Join(err, add(os.DirFS(filepath.Join(l.Files, path.Dir(string(c.Locustfile)))), l.locustfile()))
	}
	own := os.DirFS(filepath.Join(l.Files, string(l.Config.WorkingDir)))
	return code, errors.Join(err, fs.WalkDir(own, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return add(own, name)
	}))
}

// Env gives the plugin's variables, for its settings, the finish request and the prefix of Locust's files.
func (l Locust) Env(settings, finish, csv string) map[string]string {
	return map[string]string{"LONGHAUL_JOB": settings, "LONGHAUL_FINISH": finish, "LONGHAUL_CSV": csv, "PYTHONDONTWRITEBYTECODE": "1"}
}

// Args are those of every process of Locust.
func (l Locust) Args() []string {
	return append(slices.Clone(l.Config.Args), "--locustfile="+locustPlugin+","+l.locustfile())
}

// LeaderArgs are those of the master, or of the only process.
func (l Locust) LeaderArgs(csv string) []string {
	users, host := strconv.Itoa(l.Config.Users), string(l.Config.URL)
	if l.Config.Locustfile != "" {
		host = strings.TrimSuffix(host, "/")
	}
	return append(l.Args(), "--headless", "--only-summary", "--host="+host, "--users="+users, "--spawn-rate="+users, "--csv="+csv,
		"--stop-timeout="+strconv.Itoa(int(l.Config.Drain().Seconds())+1))
}

// runLocust runs one process of Locust on this machine, and takes in what it prints.
func runLocust(folder Folder, job Job) error {
	in, err := OpenIntake(folder)
	if err != nil || in.Ended() {
		return err
	}
	defer func() { _ = in.lock.Close() }()
	if at, _, known := in.WindowEnd(job); known && time.Now().After(at) {
		return in.End(at)
	}
	job.Start = folder.Start()
	cmd, err := Locust{job}.command(folder)
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if cmd.Stderr = cmd.Stdout; cmd.Start() != nil {
		return fmt.Errorf("%s cannot be started", job.Program)
	}
	source, tail := strconv.Itoa(cmd.Process.Pid), ""
	for lines := bufio.NewReader(output); ; {
		line, readErr := lines.ReadString('\n')
		if err := in.Take(source, strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
		if !IsSample(line) {
			tail = tail[max(len(tail)-8192, 0):] + line
		}
		if readErr != nil {
			break
		}
	}
	switch err := dieLike(cmd.Wait()); {
	case in.Ended():
		return nil
	case cmd.ProcessState.ExitCode() == ExitLocustfile:
		return in.FailLocustfile(LocustsLastWords(tail))
	default:
		return fmt.Errorf("Locust ended before the window did (%w): %s", cmp.Or(err, errors.New("exit status 0")), ray.LastWords(tail))
	}
}

// locustLogLine matches a line of Locust's that is only news, and the time and host before any other.
var locustLogLine = regexp.MustCompile(`(?m)^\[[\d :,-]+\] \S+?/(INFO/.*|\w+/[\w.]+: )`)

// LocustsLastWords gives why Locust ended, from the end of what it printed.
func LocustsLastWords(tail string) string {
	return ray.LastWords(locustLogLine.ReplaceAllString(tail, ""))
}

func (l Locust) command(folder Folder) (*exec.Cmd, error) {
	dir, settings, csv := folder.path("locust"), folder.path("locust.json"), folder.path("locust-"+strconv.Itoa(os.Getpid()))
	code, err := l.Code()
	for name, content := range code {
		file := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), disk.Replace(file, content, disk.Private))
	}
	cmd := exec.Command(l.Program, l.LeaderArgs(csv)...)
	cmd.Dir, cmd.Env = dir, os.Environ()
	for name, value := range l.Env(settings, folder.FinishRequest(), csv) {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, errors.Join(err, disk.Replace(settings, l.Settings(), disk.Private))
}
