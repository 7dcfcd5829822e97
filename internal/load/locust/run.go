package locust

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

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
