// Package rayjob runs longhaul's Python programs as Ray jobs, through the REST API alone.
//
// A job has an id that is derived from the run, so Ray itself refuses a second
// submission. A process on the worker's machine submits it and follows its log,
// whether or not a worker is there.
package rayjob

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Job is one run of a program.
type Job struct {
	Access Access `json:"access"`
	ID     string `json:"id"`
	RunID  string `json:"run_id"`
	// Deadline, if set, is when the job ends by itself.
	Deadline time.Time `json:"deadline,omitzero"`

	// Program is a module of the catalog's, without longhaul_ and .py. Its main gets Args.
	Program string `json:"program"`
	Args    any    `json:"args"`

	RuntimeEnv map[string]any `json:"runtime_env,omitempty"`
	// Env is added to that, with its secrets read only at the submission.
	Env map[string]step.Header `json:"env,omitempty"`
	// Package is the path of a zip that becomes the working_dir.
	Package string `json:"package,omitempty"`
}

// UnmarshalJSON keeps each number as it was written, since Python tells 2.0 from 2.
func (j *Job) UnmarshalJSON(encoded []byte) error {
	type plain Job
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return decoder.Decode((*plain)(j))
}

// ScriptSuffix ends the names of the jobs that run a user's script.
const ScriptSuffix = ".script"

// Prefix starts the id of each of a run's jobs.
func Prefix(env step.Env) string {
	return manifest.NameOf(env) + "-"
}

// ID is that of the attempt's job of a name. Attempts that share a kept cluster share the prefix.
func ID(env step.Env, name string) string {
	if env.Reused {
		name = strconv.Itoa(env.Attempt) + "." + name
	}
	return Prefix(env) + name
}

// New gives the run's job of a name, which is made of letters, digits and "_-.".
func New(run machine.Run, access Access, name, program string, args any) Job {
	return Job{Access: access, ID: ID(run.Env, name), RunID: run.Env.RunID, Deadline: run.Env.Deadline, Program: program, Args: args}
}

// bootstrap loads the modules and calls main. They travel in the entry point, because
// a runtime environment would slow the start of every actor that the job makes.
// Ray pickles their classes by value, since no other process has them.
const bootstrap = `import base64,json,signal,sys,types,zlib
job=json.loads(zlib.decompress(base64.b64decode(sys.argv.pop())))
signal.alarm(job["seconds"])
sys.path.insert(0,"")
for name,source in job["modules"]:
 module=sys.modules[name]=types.ModuleType(name)
 exec(compile(source,name+".py","exec"),vars(module))
del sys.modules[name]
module.main(job["args"])`

var ownImport = regexp.MustCompile(`(?m)^from (longhaul_\w+) import`)

// modules gives a module's source after that of the modules which it imports.
func modules(name string, loaded map[string]bool) (sources [][2]string, err error) {
	source, err := fs.ReadFile(programs.FS, name+".py")
	for _, match := range ownImport.FindAllSubmatch(source, -1) {
		if imported := string(match[1]); err == nil && !loaded[imported] {
			var more [][2]string
			loaded[imported] = true
			more, err = modules(imported, loaded)
			sources = append(sources, more...)
		}
	}
	return append(sources, [2]string{name, string(source)}), err
}

// entrypoint is one line, and gives the shell nothing of the user's to interpret.
func (j Job) entrypoint() (string, error) {
	sources, err := modules("longhaul_"+j.Program, map[string]bool{})
	if err != nil {
		return "", err
	}
	seconds := 0
	if !j.Deadline.IsZero() {
		seconds = max(int(time.Until(j.Deadline).Seconds()), 600)
	}
	var packed bytes.Buffer
	zipper := zlib.NewWriter(&packed)
	if err := json.NewEncoder(zipper).Encode(map[string]any{"modules": sources, "args": j.Args, "seconds": seconds}); err != nil {
		return "", err
	}
	_ = zipper.Close() // A buffer takes everything.
	encode := base64.StdEncoding.EncodeToString
	const command = `: longhaul %s; exec python -c 'import base64;exec(base64.b64decode("%s"))' %s`
	return fmt.Sprintf(command, j.Program, encode([]byte(bootstrap)), encode(packed.Bytes())), nil
}

// Ray expands $NAME in the values of variables, once and in the order of their names.
// So a dollar sign is written as a variable that comes first. What then still looks
// like ${NAME} is erased.
const dollar = "0_LONGHAUL_DOLLAR"

var erased = regexp.MustCompile(`\$\{[A-Z0-9_]+\}`)

// submission uploads the package, and reads the secrets.
func (j Job) submission(ctx context.Context, client ray.Client) (s ray.Submission, err error) {
	s = ray.Submission{ID: j.ID, RuntimeEnv: map[string]any{}, Metadata: map[string]string{"longhaul_run": j.RunID}}
	maps.Copy(s.RuntimeEnv, j.RuntimeEnv)
	if s.Entrypoint, err = j.entrypoint(); err != nil {
		return s, err
	}
	if len(j.Env) > 0 || s.RuntimeEnv["env_vars"] != nil {
		variables := serveconfig.Section(s.RuntimeEnv, "env_vars")
		for name, value := range variables {
			encoded, _ := json.Marshal(value) // It has come out of JSON.
			if _, isText := value.(string); !isText {
				variables[name] = string(encoded) // Ray takes only text.
			}
		}
		for name, value := range j.Env {
			if value.Env != "" && os.Getenv(value.Env) == "" {
				return s, step.InfraError("the variable %s needs $%s on the worker, which is not set", name, value.Env)
			}
			text := value.Text + os.Getenv(value.Env)
			if erased.MatchString(text) {
				return s, verdict.Newf(result.ExitInvalidInput, "the value of %s has ${NAME} in it, which Ray would erase", name)
			}
			variables[name] = strings.ReplaceAll(text, "$", "${"+dollar+"}")
			if strings.Contains(text, "$") {
				variables[dollar] = "$"
			}
		}
	}
	if j.Package == "" {
		return s, nil
	}
	// Ray would unpack it on every node, of which longhaul's own programs use few.
	if j.Program != "script" {
		config := serveconfig.Section(s.RuntimeEnv, "config")
		config["eager_install"] = false
	}
	s.RuntimeEnv["working_dir"], err = putPackage(ctx, client, j.Package)
	return s, err
}

func putPackage(ctx context.Context, client ray.Client, path string) (string, error) {
	zip, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = zip.Close() }()
	sum := sha256.New()
	if _, err := io.Copy(sum, zip); err != nil {
		return "", err
	}
	return client.PutPackage(ctx, fmt.Sprintf("_ray_pkg_longhaul_%.10x.zip", sum.Sum(nil)), path)
}
