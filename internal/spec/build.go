package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// buildFields are those of a cluster that choose the Ray under test.
var buildFields = []string{"ray_version", "ray_commit", "image", "python"}

// chosenBuild gives the values of the buildFields in the test's own cluster, for one that takes its place.
// An image or a Python counts only if a param gives it, since only then would the result name it.
func (r *resolver) chosenBuild(cluster *node) map[string]string {
	chosen := map[string]string{}
	if cluster.absent() || cluster.kind != mapping || len(cluster.items) != 1 {
		return chosen
	}
	for _, field := range buildFields {
		var value string
		if n := cluster.items[0].get(field); n != nil && (strings.HasPrefix(field, "ray_") || strings.Contains(n.text, "${{")) {
			r.decode(n, field, &value)
		}
		if value != "" {
			chosen[field] = value
		}
	}
	return chosen
}

// keepBuild carries a chosenBuild over to the fields of the cluster that replaces the test's.
// A version that this has no place for is still checked, once it is up.
func (s section) keepBuild(chosen map[string]string, takes []string) *node {
	fields := &node{kind: mapping, line: s.key.line}
	if s.fields.kind == mapping {
		fields.keys, fields.items = slices.Clone(s.fields.keys), slices.Clone(s.fields.items)
	}
	own := func(field string) (value string) {
		s.decode(fields.get(field), field, &value)
		return value
	}
	hasItsOwnRay := own("manifest")+own("image")+own("python") != ""
	for _, field := range buildFields {
		wanted, isVersion := chosen[field], strings.HasPrefix(field, "ray_")
		switch given := own(field); {
		case wanted == "" || given == wanted:
		case given != "":
			s.require(false, field, "is %s, and the test asks for %s: leave out one of them", given, wanted)
		case slices.Contains(takes, field) && (!isVersion || !hasItsOwnRay):
			value := textNode(wanted).filledIn(s.key.line, "the test's "+field)
			if i := fields.index(field); i >= 0 {
				fields.items[i] = value
			} else {
				fields.keys, fields.items = append(fields.keys, textNode(field)), append(fields.items, value)
			}
		case !isVersion:
			s.require(false, "", "cannot run the %s %s, which the test asks for", field, wanted)
		}
	}
	s.askFor(chosen["ray_version"], chosen["ray_commit"])
	if len(fields.keys) == 0 || s.fields.kind == scalar {
		return s.fields
	}
	return fields
}

// askFor has the run check that its cluster comes up with a build.
func (r *resolver) askFor(version, commit string) {
	tagged := protocol.BuildOfTag(version)
	r.plan.Ray.Version = cmp.Or(tagged.Version, r.plan.Ray.Version)
	r.plan.Ray.Commit = cmp.Or(strings.ToLower(commit), tagged.Commit, r.plan.Ray.Commit)
}

var (
	rayCommit = regexp.MustCompile(`^[0-9a-f]{6,40}$`)
	rayTag    = regexp.MustCompile(`^(nightly|\d+\.\d+)[\w.-]*$`)
	// takesCommit splits a tag at the place where Docker Hub's have a commit.
	takesCommit = regexp.MustCompile(`^(nightly\.\d{6}|\d+\.\d+\.\d+)(-.*)?$`)
)

// resolveImage leaves the image empty only for a manifest that keeps its own.
func (k kubeRayResolver) resolveImage(fromEnvironment string) {
	k.RayCommit = strings.ToLower(k.RayCommit)
	k.require(k.RayVersion == "" || rayTag.MatchString(k.RayVersion), "ray_version", "must be a version, like 2.54.0 or 2.54.0-py311, or nightly")
	k.require(k.RayCommit == "" || rayCommit.MatchString(k.RayCommit), "ray_commit", "must be 6 to 40 hexadecimal digits")
	k.askFor(k.RayVersion, k.RayCommit)
	source := "the image"
	switch parts := takesCommit.FindStringSubmatch(k.RayVersion); {
	case k.Image != "":
	case fromEnvironment != "":
		source = "$RAY_IMAGE"
		err := k.Image.UnmarshalText([]byte(fromEnvironment))
		k.require(err == nil, "image", "$RAY_IMAGE: %v", err)
		// The result then shows what was tested, and a run of another image cannot be joined.
		if k.plan.Params["image"] == "" {
			k.plan.Params["image"] = fromEnvironment
		}
	case k.RayCommit != "" && parts != nil:
		k.Image = step.Image("rayproject/ray:" + parts[1] + "." + k.RayCommit[:min(len(k.RayCommit), 6)] + parts[2])
	case k.RayCommit != "" && (k.RayVersion != "" || k.Manifest == ""):
		k.require(false, "ray_commit", "a commit alone names no published image: give its ray_version too, as 2.54.0 or nightly.260131, or an image")
	case k.RayVersion != "" || k.Manifest == "":
		k.Image = step.Image("rayproject/ray:" + cmp.Or(k.RayVersion, "nightly"))
	}
	k.require(!protocol.BuildOfImage(k.Image).Contradicts(k.plan.Ray), "ray_version",
		"the test asks for %s, and %s is %s: leave out one of them", k.plan.Ray, source, k.Image)
	k.Build = cmp.Or(k.plan.Ray.Release(), protocol.BuildOfImage(k.Image).Release())
}
