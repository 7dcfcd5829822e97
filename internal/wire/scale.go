package wire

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

// ActorsKind is the kind of step whose finished counts stand although a later one fails.
const ActorsKind = "actors"

// AttachCluster is a Ray that somebody else runs.
type AttachCluster struct {
	Address  string                 `json:"address" step:"short"`
	ServeURL string                 `json:"serve_url,omitempty"`
	Headers  map[string]step.Header `json:"headers,omitempty"`
	// TokenEnv names the worker's variable that has the token, if that is not Ray's own.
	TokenEnv     string        `json:"token_env,omitempty"`
	Insecure     bool          `json:"insecure,omitempty"`
	AllowScaling bool          `json:"allow_scaling,omitempty"`
	CoolDown     step.Duration `json:"cool_down"`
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
