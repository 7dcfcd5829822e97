package series

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Verdict gives the exit code and reason of a load that cannot pass, whatever
// follows; otherwise 0. What was seen of the service comes before what was
// missed, because an infrastructure error gets retried and then forgotten.
func (t *Aggregator) Verdict(config step.Load) (code int, reason string) {
	unmeasured := time.Duration(t.UnmeasuredMS(config)) * time.Millisecond
	limit, limitKnown := t.unmeasuredLimit(config)
	cause := CommonestError(t.Window.Errors, t.Examples)

	switch {
	case t.Fatal != "":
		return result.ExitStepFailed, t.Fatal
	case config.StallTimeout > 0 && t.LongestWaitMS >= config.StallTimeout.Std().Milliseconds():
		return result.ExitStepFailed, fmt.Sprintf("the service gave no good reply for the stall_timeout of %s%s", config.StallTimeout, cause)
	case t.Ended && t.Window.Requests > 0 && t.Window.good() == 0:
		return result.ExitStepFailed, fmt.Sprintf("all %d requests failed%s", t.Window.Requests, cause)
	case limitKnown && unmeasured > limit:
		return result.ExitUnmeasured, fmt.Sprintf("no load generator ran for %.1fs, more than the max_unmeasured of %s",
			unmeasured.Seconds(), step.Duration(limit))
	case t.Ended && t.Window.Slices > 0 && t.Window.Requests > 0 && t.Window.Requests == t.Window.ProbeRequests:
		return result.ExitStepFailed, "only the probe was answered: " + config.Tool + " completed no request"
	case t.Ended && t.Window.Requests == 0 && t.Window.OutageMS == 0:
		return result.ExitUnmeasured, "it ended before anything was sent within the window, so nothing was measured"
	case t.Ended && t.Window.Requests == 0:
		return result.ExitStepFailed, "no request was answered within the window"
	default:
		return 0, ""
	}
}

// unmeasuredLimit is by default a share of the window, so for an open-ended
// load it is known only at the end. However short the window, three quarters of
// it must be measured.
func (t *Aggregator) unmeasuredLimit(config step.Load) (limit time.Duration, known bool) {
	if config.MaxUnmeasured > 0 {
		return config.MaxUnmeasured.Std(), true
	}
	window, planned := Planned(config)
	window -= config.Skip.Std()
	if !planned {
		window = time.Duration(t.WindowMS(config)) * time.Millisecond
	}
	return min(max(window/100, 5*time.Second), window/4).Round(time.Millisecond), planned || t.Ended
}

// Planned gives a load's duration, unless something else decides when it ends.
func Planned(config step.Load) (time.Duration, bool) {
	return config.Duration.Std(), config.Duration > 0 && config.Duration != step.Forever
}

// Probed says whether a load's tool has no timeline, so that a probe runs beside it.
func Probed(config step.Load) bool { return tool.Named(config.Tool).Probed }

// CommonestError words the cause that most failures had, to follow a reason. It is empty if none failed.
func CommonestError(errors map[string]int64, examples map[string]string) string {
	if len(errors) == 0 {
		return ""
	}
	cause := slices.MaxFunc(slices.Sorted(maps.Keys(errors)), func(a, b string) int { return cmp.Compare(errors[a], errors[b]) })
	text := examples[cause]
	if !strings.HasPrefix(text, cause) {
		text = strings.TrimSuffix(cause+": "+text, ": ")
	}
	if errors[cause] == 1 {
		return fmt.Sprintf(" (1 request failed with %s)", text)
	}
	return fmt.Sprintf(" (%d requests failed with %s)", errors[cause], text)
}
