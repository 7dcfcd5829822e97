package install

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"runtime"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/load/tool"
)

// Tool returns the program of a load tool. One in Python has an environment apart from Ray's.
func (in Installer) Tool(ctx context.Context, name string) (Program, error) {
	t := tool.Named(name)
	p := t.Program
	if p == nil {
		return Program{}, fmt.Errorf("longhaul does not know how to find the tool %s", name)
	}
	r := recipe{
		title:   strings.TrimSpace(t.Title + " " + p.Version),
		folder:  strings.TrimSuffix(name+"-"+p.Version, "-"),
		program: name,
		setting: "LONGHAUL_" + strings.ToUpper(name),
		remedy:  fmt.Sprintf(`run "apt install %s" or "brew install %[1]s"`, name),
	}
	verify := func(ctx context.Context, j *job) (string, error) {
		version, err := identifyTool(ctx, isolatedEnv(), t, j.bin(name))
		return cmp.Or(version, p.Version), err
	}
	if p.GoModule != "" {
		r = r.withGo(p.GoModule+"@v"+p.Version, verify)
	} else if p.Python != "" {
		r = r.inPythonEnvironment(pythonPackages{python: p.Python, pip: name + "==" + p.Version, conda: []string{name + "=" + p.Version}}, verify)
	}
	return in.binary(ctx, r, func(ctx context.Context, path string) (string, error) { return identifyTool(ctx, nil, t, path) })
}

// withGo completes the recipe of a program that Go builds.
func (r recipe) withGo(module string, verify func(context.Context, *job) (string, error)) recipe {
	r.method = "with go install"
	r.remedy += ", put Go on PATH so that longhaul can build it"
	goPath, err := locate("go")
	if err != nil {
		return r
	}
	r.build = func(ctx context.Context, j *job) (string, error) {
		// The user's shell may be set up for a cross build or a vendor folder.
		env := []string{"GOBIN=" + j.bin(""), "GOOS=" + runtime.GOOS, "GOARCH=" + runtime.GOARCH, "GOFLAGS=", "CGO_ENABLED=0"}
		if err := j.run(ctx, env, goPath, "install", module); err != nil {
			return "", err
		}
		return verify(ctx, j)
	}
	return r
}

func identifyTool(ctx context.Context, env []string, t tool.Tool, path string) (version string, err error) {
	answer, err := ask(ctx, env, path, t.Program.Flag)
	match := t.Program.Answer.FindStringSubmatch(answer)
	if match == nil || err != nil && !t.Program.FlagFails {
		return "", cmp.Or(err, fmt.Errorf("its %s is not that of %s, the load generator", t.Program.Flag, t.Title))
	}
	if len(match) > 1 {
		return match[1], nil
	}
	if info, err := buildinfo.ReadFile(path); err == nil && info.Main.Path == t.Program.GoModule {
		if version, released := strings.CutPrefix(info.Main.Version, "v"); released {
			return version, nil
		}
	}
	return "", nil
}
