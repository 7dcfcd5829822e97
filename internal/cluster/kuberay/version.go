package kuberay

import (
	"regexp"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// oldestOperator is the first to say how many endpoints a RayService has.
const oldestOperator = "1.1"

// introduced has the release of KubeRay that brought a field, by the end of the field's path.
var introduced = []struct{ field, release string }{
	{`gcsFaultToleranceOptions`, "1.3"},
	{`excludeHeadPodFromServeSvc|spec\.managedBy|idleTimeoutSeconds`, "1.3"},
	{`autoscalerOptions\.version`, "1.4"},
	{`(headGroupSpec|workerGroupSpecs\[\d+\])\.(resources|labels)|rayClusterDeletionDelaySeconds|clusterUpgradeOptions`, "1.5"},
	{`authOptions`, "1.5.1"},
}

// tooOld rewords the refusal of a field that a newer operator knows. Any other error stays as it is.
func tooOld(err error) error {
	code, reason := verdict.Of(err)
	for i := len(introduced) - 1; i >= 0 && code == result.ExitInvalidInput; i-- {
		if match := regexp.MustCompile(`unknown field "([^"]*(?:` + introduced[i].field + `))"`).FindStringSubmatch(reason); match != nil {
			return verdict.Newf(result.ExitCluster, "KubeRay is too old: %s needs %s or later. Upgrade its CRDs too, which `helm upgrade` leaves as they are",
				match[1], introduced[i].release)
		}
	}
	return err
}
