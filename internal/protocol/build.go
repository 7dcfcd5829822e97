package protocol

import (
	"path"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

// RayBuild is what is known of a build of Ray. Either part may be empty.
type RayBuild struct {
	// Version is a release, a series such as 2.54, or "nightly".
	Version string `json:"version,omitempty"`
	// Commit may be only the start of one.
	Commit string `json:"commit,omitempty"`
}

const nightly = "nightly"

// rayTag matches X.Y.Z, X.Y.Z.SHA6, nightly and nightly.YYMMDD.SHA6, before a flavour such as -py311.
var rayTag = regexp.MustCompile(`^(?:(nightly)(?:\.\d{6})?|(\d+\.\d+(?:\.\d+(?:(?:a|b|rc|\.dev|\.post)\d+)?)?))(?:\.([0-9a-f]{6}))?(?:[-+]|$)`)

// BuildOfTag reads a version, or a tag of Ray's images.
func BuildOfTag(tag string) RayBuild {
	match := rayTag.FindStringSubmatch(tag)
	if match == nil {
		return RayBuild{}
	}
	return RayBuild{Version: match[1] + match[2], Commit: match[3]}
}

// BuildOfImage knows nothing of an image that is not named after Ray, whose tag is the version of something else.
func BuildOfImage(image step.Image) RayBuild {
	named, _, _ := strings.Cut(string(image), "@")
	if name, tag, _ := strings.Cut(path.Base(named), ":"); strings.Contains(name, "ray") && !strings.HasPrefix(tag, "0.") && !strings.HasPrefix(tag, "1.") {
		return BuildOfTag(tag)
	}
	return RayBuild{}
}

// Release gives the version if it names one release, and else "".
func (b RayBuild) Release() string {
	if strings.Count(b.Version, ".") < 2 {
		return ""
	}
	return b.Version
}

// Contradicts says that two descriptions cannot be of one build.
func (b RayBuild) Contradicts(other RayBuild) bool {
	within := func(version, wider string) bool {
		return wider == "" || version == wider || strings.Count(wider, ".") == 1 && strings.HasPrefix(version, wider+".") ||
			wider == nightly && strings.Contains(version, ".dev")
	}
	sameCommit := strings.HasPrefix(b.Commit, other.Commit) || strings.HasPrefix(other.Commit, b.Commit)
	return !sameCommit || !within(b.Version, other.Version) && !within(other.Version, b.Version)
}

func (b RayBuild) String() string {
	if b.Commit == "" {
		return "Ray " + b.Version
	}
	return strings.TrimSpace("Ray "+b.Version) + " at the commit " + b.Commit
}

// Check compares the build that a test asks for with the environment of a cluster that is up.
func (b RayBuild) Check(environment map[string]string) error {
	version, _, _ := strings.Cut(environment["ray_version"], "+") // "2.54.0+custom" is a build of 2.54.0.
	running := RayBuild{Version: version}
	if b.Commit != "" {
		running.Commit = environment["ray_commit"]
	}
	switch {
	case b.Version != "" && running.Version == "", b.Commit != "" && running.Commit == "":
		return verdict.OfTest("it asks for " + b.String() + ", and the cluster does not say what it runs")
	case b.Contradicts(running):
		return verdict.OfTest("it asks for " + b.String() + ", and the cluster runs " + running.String())
	default:
		return nil
	}
}
