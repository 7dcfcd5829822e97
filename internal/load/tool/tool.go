// Package tool declares the load tools: what each supports, how it behaves and how it is installed.
// It is only data, so that reading a test file links no code that sends load. That code is each tool's driver.
package tool

import (
	"regexp"
	"slices"
	"time"
)

// Feature is something that a load may ask of its tool. A tool is refused every feature that it does not list.
type Feature uint32

// The features. Most are named after the fields that use them.
const (
	Rate Feature = 1 << iota
	Users
	// Connections includes threads.
	Connections
	Retries
	RequestBody
	// BodyText is body and contains.
	BodyText
	Assert
	// AnyStatus is a status other than 2xx or [2xx, 3xx].
	AnyStatus
	// AnyHeader includes those that are empty, repeated or set by HTTP itself.
	AnyHeader
	// Secrets are values from the environment, which must stay off the command line.
	Secrets
	CheckedTLS
	FractionalTimeout
	FractionalDuration
	// Locustfile includes working_dir, args and workers.
	Locustfile
	// Binary means that longhaul's own binary runs the tool wherever the load comes from.
	Binary
	OnNodes
	OnPods
	// Shapes are stages and request_bodies, and Streams includes slo.
	Shapes
	Streams
)

// Tool is one value of a load's `tool`.
type Tool struct {
	// Title is how messages write the Name.
	Name, Title string

	Features Feature
	// Instead says how to do without a feature, other than by changing the tool.
	Instead map[Feature]string
	// Methods are all that it can send, unless that is any.
	Methods []string
	// HeaderName, if set, matches the headers that it can send. OwnName are those into which it puts its name.
	HeaderName *regexp.Regexp
	OwnName    []string
	// ContentType is one that it sends unless it is given another.
	ContentType string
	// EqualThreads says that its threads must all have the same number of connections.
	EqualThreads bool

	// Gauged says that it reports its own saturation and lag.
	Gauged bool
	// Probed says that it has no timeline. It runs in slices, with a probe beside it.
	Probed bool
	// ReportsAfterDrain says that it gives no figures until its last request has ended.
	ReportsAfterDrain bool
	// Silence is how long it may write no sample before it counts as frozen.
	Silence time.Duration

	// Image is the default for its pods. Without one, longhaul's binary is copied into them.
	Image string
	// UsersPerWorker gives the default number of worker pods.
	UsersPerWorker int
	// Program is nil for a tool that is part of longhaul.
	Program *Program
}

// Program says how to recognise and install the program that has a tool's name.
type Program struct {
	// Flag makes it print what Answer matches. The first group of that, if any, is the version.
	// With FlagFails, it then exits with an error.
	Flag      string
	Answer    *regexp.Regexp
	FlagFails bool

	// Version is built from GoModule, or installed as a package for this release of Python. With neither, the user must install it.
	Version, GoModule, Python string
}

// Named gives the zero Tool for a name that none has.
func Named(name string) Tool {
	if i := slices.IndexFunc(All, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return All[i]
	}
	return Tool{}
}

// Names lists the tools.
func Names() (names []string) {
	for _, t := range All {
		names = append(names, t.Name)
	}
	return names
}

// Has says whether the tool supports a feature.
func (t Tool) Has(f Feature) bool { return t.Features&f == f }

// CopiesBinary says whether the pods of a load with this `image` and `binary` need longhaul copied into them.
func (t Tool) CopiesBinary(image, binary string) bool {
	return t.Has(Binary) && (image == "" || binary != "")
}
