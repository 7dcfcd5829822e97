package install

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// WithPackages gives a Python that has the Ray of another, and more packages. It never changes that other.
func (in Installer) WithPackages(ctx context.Context, ray Program, packages []string) (Program, error) {
	if len(packages) == 0 {
		return ray, nil
	}
	packages = slices.Compact(slices.Sorted(slices.Values(packages)))
	_, ours := completed(filepath.Dir(filepath.Dir(ray.Path)), "python")
	content := append([]string{ray.Version}, packages...)
	if !ours {
		content = append(content, ray.Path)
	}
	r := rayRecipe(ray.Version, fmt.Sprintf("packages-%.8x", sha256.Sum256([]byte(strings.Join(content, "\n")))), packages...)
	if r.title += " with " + strings.Join(packages, ", "); !ours {
		r.method, r.build = "with pip", func(ctx context.Context, j *job) (string, error) { return ray.Version, j.layerOver(ctx, ray, packages) }
	}
	return in.cachedOrInstalled(ctx, r)
}

// layerScript makes a virtual environment that also sees the packages of the Python that runs it, which may be one itself.
const layerScript = withoutCurrentDir + `
import glob, site, venv
venv.create(sys.argv[1], symlinks=True)
with open(glob.glob(glob.escape(sys.argv[1]) + "/lib/*/site-packages")[0] + "/below.pth", "w") as pth:
    for folder in sys.path:
        if folder.endswith("-packages"):
            print(f"import site; site.addsitedir({folder!r})", file=pth)
`

func (j *job) layerOver(ctx context.Context, ray Program, packages []string) error {
	if err := j.run(ctx, nil, ray.Path, "-c", layerScript, j.dir); err != nil {
		return err
	}
	const command = "#!/bin/sh\nexec \"${0%/*}/python\" -m ray.scripts.scripts \"$@\"\n"
	if err := os.WriteFile(j.bin("ray"), []byte(command), 0o755); err != nil {
		return err
	}
	return j.pipInstall(ctx, packages...)
}
