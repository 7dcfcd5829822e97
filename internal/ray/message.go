package ray

import (
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

var exception = regexp.MustCompile(`^[A-Za-z_][\w.]*(Error|Exception|Exit|Interrupt)\b`)

// Gist reduces one of Ray's messages to a line. Of a traceback, that is the
// last exception, which is the user's own.
func Gist(message string) string {
	const longest = 400
	lines := strings.Split(strings.TrimSpace(text.StripANSI(message)), "\n")
	if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, `  File "`) }) {
		start := len(lines) - 1
		for i, line := range lines {
			if exception.MatchString(line) {
				start = i
			}
		}
		lines = lines[start:]
	}
	return text.Clip(text.OneLine(strings.Join(lines, " ")), longest)
}

// diedUnderRayStart is how `ray start --block` names a process of its own that has ended.
var diedUnderRayStart = regexp.MustCompile(`\w+ \[exit code=-?\d+\]`)

// LastWords reduces the end of a log to a line: which of Ray's processes died, its last exception, or else its last lines.
func LastWords(log string) string {
	if died := diedUnderRayStart.FindAllString(text.StripANSI(log), -1); died != nil {
		return Gist(strings.Join(died, ", "))
	}
	// What Python prints while it shuts down comes after the cause.
	if before, _, _ := strings.Cut(log, "\nException ignored "); strings.Contains(before, "\n  File \"") {
		log = before
	}
	if strings.Contains(log, "\n  File \"") {
		return Gist(log)
	}
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	return Gist(strings.Join(lines[max(len(lines)-2, 0):], "\n"))
}

// The lines in which pip, uv and conda give a cause that lies outside Ray.
var (
	wrongRequirement = regexp.MustCompile(`(?m)^.*(Invalid requirement|Could not open requirements file|ResolutionImpossible).*$`)
	unreachableIndex = regexp.MustCompile(`(connection broken by|Max retries exceeded|Could not fetch URL|Read timed out|HTTP error [45]\d\d|Failed to fetch|CondaHTTPError).*`)
	// An index that answers with an error looks to pip like one that lacks the package.
	notInstalled = regexp.MustCompile(`(?m)^.*(No matching distribution found|No solution found|PackagesNotFoundError|No space left on device).*$`)
)

// RuntimeEnvFailure gives the verdict on a message of Ray's that is about a runtime
// environment, and nil for any other. Ray is to blame unless the message names another cause.
func RuntimeEnvFailure(message string) error {
	// This line of Ray's is in the traceback of each field that it refuses.
	if strings.Contains(message, "OPTION_TO_VALIDATION_FN[") {
		return verdict.OfTest("Ray refuses the runtime_env: " + Gist(message))
	}
	_, detail, found := strings.Cut(message, "Failed to set up runtime environment")
	if !found {
		return nil
	}
	if line := wrongRequirement.FindString(detail); line != "" {
		return verdict.OfTest("the runtime_env cannot be installed: " + Gist(line))
	}
	if line := unreachableIndex.FindString(detail); line != "" {
		return verdict.New(result.ExitTool, "the runtime_env's package index cannot be reached: "+Gist(line))
	}
	if line := notInstalled.FindString(detail); line != "" {
		return verdict.New(result.ExitTool, "the runtime_env cannot be installed: "+Gist(line))
	}
	// The installer's own words come after a long command line.
	if _, printed, found := strings.Cut(detail, " lines of stdout:\n"); found {
		detail = printed
	}
	return step.Failed("Ray did not set up the runtime_env: %s", LastWords(detail))
}
