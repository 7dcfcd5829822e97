package protocol

import (
	"github.com/longhaul-tests/longhaul/step"
)

// Activities of an attached cluster, and of the steps that run Ray jobs.
var (
	Attach = Activity[ClusterInput, ClusterInfo]{"longhaul.ray.Attach"}
	Leave  = Activity[ClusterInput, ClusterEnd]{"longhaul.ray.Leave"}

	Scale     = Activity[Call[ScaleGoal], Waited]{"longhaul.ray.Scale"}
	RunActors = Activity[Call[ActorsRound], Waited]{"longhaul.ray.RunActors"}
	CoolDown  = Activity[Call[ActorsRound], None]{"longhaul.ray.CoolDown"}
	FollowJob = Activity[FollowInput, Followed]{"longhaul.ray.FollowJob"}
	StopJob   = Activity[StopInput, None]{"longhaul.ray.StopJob"}
)

// AttachCluster is the config of `attach`, which uses a Ray that is already running, through its
// dashboard alone.
//
// Other people's apps and jobs keep running. A `serve` step refuses a name or a route that another
// app has, and applies only the `applications` of a Serve config.
//
// At the end, longhaul deletes the run's apps and jobs, and the placement groups and named detached
// actors that its scripts left. It shuts Serve down only if the run started it and no app remains.
// If a script of yours deploys an app, you must delete that app, and also the script's placement
// groups if it started Serve.
type AttachCluster struct {
	// Address is the URL of the dashboard.
	Address string `json:"address" step:"short"`
	// ServeURL is where Serve listens. Default: the dashboard's host, with Serve's port or 8000.
	ServeURL string `json:"serve_url,omitempty"`
	// Headers are sent to the dashboard only, beside those in `RAY_JOB_HEADERS`. A hosted Ray may need
	// them.
	Headers map[string]step.Header `json:"headers,omitempty"`
	// TokenEnv names the worker's variable that holds the cluster's token. Without it, longhaul looks
	// where Ray's client does: `RAY_AUTH_TOKEN`, `RAY_AUTH_TOKEN_PATH`, or with `RAY_AUTH_MODE=token`
	// Ray's default file.
	TokenEnv string `json:"token_env,omitempty" policy:"variable"`
	// Insecure accepts any TLS certificate.
	Insecure bool `json:"insecure,omitempty"`
	// AllowScaling lets steps ask the autoscaler for CPUs. Without it, a cluster that is too small
	// exits 33. The autoscaler keeps one request for all users: longhaul adds to it and takes its part
	// out at the end, and other people's bundles lose their label selectors.
	AllowScaling bool `json:"allow_scaling,omitempty"`
	// CoolDown is the longest wait, at the end, until the run's actors are gone. Default: 60s.
	CoolDown step.Duration `json:"cool_down"`
}

// ScaleGoal is a size to grow to.
type ScaleGoal struct {
	step.Scale
	// BesideHead adds the head's CPUs to the goal, on a cluster that may be scaled.
	BesideHead bool `json:"beside_head,omitempty"`
}

// ActorsRound is one count of an actors step.
type ActorsRound struct {
	step.Actors
	Count int `json:"count"`
}

// FollowInput asks for a job's output once it differs from the one whose digest is Seen.
type FollowInput struct {
	Call[step.Job]
	Seen string `json:"seen,omitempty"`
}

// Followed is a job's output so far.
type Followed struct {
	Output step.Output `json:"output"`
	Digest string      `json:"digest"`
	Ended  bool        `json:"ended,omitempty"`
	// Stopped says that it ended because the run asked it to.
	Stopped bool `json:"stopped,omitempty"`
	// Unheard says that nothing is known of how it stood then.
	Unheard bool `json:"unheard,omitempty"`
	// Unreachable is how the way to the cluster was lost, if that is why.
	Unreachable string `json:"unreachable,omitempty"`
}
