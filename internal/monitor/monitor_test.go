package monitor

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine"
	fake "github.com/longhaul-tests/longhaul/internal/monitor/monitortest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const every = 5 * time.Second

// scene is a run under synctest, with one step, on a cluster of two nodes behind a gateway.
type scene struct {
	*fake.Dashboard
	t            *testing.T
	runner       runner
	step         protocol.StepSpan
	head, worker *fake.Node
	load         float64
	kernelKills  int
	raylet       *ray.Process
}

func newScene(t *testing.T, nodes int, change func(*Config)) *scene {
	d, dir := fake.New(nodes), t.TempDir()
	config := Config{Access: &rayjob.Access{URL: "http://127.0.0.1", Transport: d}, Workspace: dir, JobPrefix: "ours-"}
	config.Every = step.Duration(every)
	if change != nil {
		change(&config)
	}
	require.NoError(t, machine.Workspace(dir).NoteApp("shop"))
	s := &scene{Dashboard: d, t: t, runner: runner{Monitor: New(config), files: task.At(dir)}, head: d.Nodes[0], worker: d.Nodes[1]}
	s.runner.readHost = func() (float64, int) { return s.load, s.kernelKills }
	s.runner.readParent = func(int) *ray.Process { return s.raylet }
	s.step = protocol.StepSpan{ID: "traffic", Traits: step.Traits{Stresses: true}, From: time.Now()}
	s.pass(10*time.Second, nil)
	return s
}

func local(c *Config)    { c.Access.Local = true }
func attached(c *Config) { c.Access.Attached = &protocol.AttachCluster{} }

// pass takes rounds for a time, and calls change before each.
func (s *scene) pass(d time.Duration, change func()) {
	for until := time.Now().Add(d); time.Now().Before(until); time.Sleep(every) {
		if change != nil {
			change()
		}
		_, err := s.runner.Round(context.Background(), protocol.Course{Steps: []protocol.StepSpan{s.step}})
		require.NoError(s.t, err)
	}
}

func (s *scene) end(outlook protocol.Outlook) Report {
	s.step.To, s.step.Rate = time.Now(), 50
	require.NoError(s.t, s.runner.conclude(context.Background(), protocol.Course{Steps: []protocol.StepSpan{s.step}, Outlook: outlook}))
	report, _, err := s.runner.files.Output()
	require.NoError(s.t, err)
	return report
}

func (s *scene) replace(n *fake.Node, class, death string) {
	old := n.Find(class)
	old.Death = death
	s.Start(n, old.Class)
}

func (s *scene) grow(p *fake.Process, mbPerRound float64, d time.Duration) {
	s.pass(d, func() { p.MemoryMB += mbPerRound })
}

// kill announces a fault as an injector does, and gives the function that ends it.
func (s *scene) kill(n *fake.Node) (recovered func()) {
	folder := fault.Folder(s.t.TempDir())
	notice := fault.Notice{IP: n.IP, Control: n == s.head, Folder: folder, Until: time.Now().Add(10 * time.Minute)}
	require.NoError(s.t, notice.Give(s.runner.config.Workspace))
	return func() { require.NoError(s.t, disk.WriteJSON(folder.Outcome(), 0)) }
}

func (s *scene) killAndReplaceTheWorker() {
	recovered := s.kill(s.worker)
	s.worker.Find("ServeReplica").Death, s.Apps["shop"].Status = fake.Segfault, "UNHEALTHY"
	s.pass(30*time.Second, nil)
	s.worker.Die(fake.MissedHeartbeats)
	s.Start(s.AddNode(), "ServeReplica:shop:Model")
	s.Apps["shop"].Status = "RUNNING"
	recovered()
}

// killTheProxy announces a fault on that one process.
func (s *scene) killTheProxy() {
	notice := fault.Notice{NodeID: s.head.ID, Role: result.Proxy, PID: s.head.Find("Proxy").PID, Folder: fault.Folder(s.t.TempDir()), Until: time.Now().Add(time.Minute)}
	require.NoError(s.t, notice.Give(s.runner.config.Workspace))
	s.replace(s.head, "Proxy", fake.Segfault)
}

var refused = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}

func TestCausesAndVerdicts(t *testing.T) {
	const replica, passes, fails, blamesTheMachine = "ServeReplica", 0, result.ExitGateFailed, result.ExitUnmeasured
	for name, c := range map[string]struct {
		config func(*Config)
		play   func(*scene)
		code   int
		// says is in the reason, or else in a minor finding. If it is empty, there is no finding at all.
		says string
	}{
		"a healthy cluster": {nil, func(s *scene) { s.pass(time.Hour, nil) }, passes, ""},
		"a crash": {nil, func(s *scene) {
			s.replace(s.worker, replica, fake.Segfault)
			s.pass(20*time.Second, nil)
			s.replace(s.worker, replica, fake.Segfault)
		}, fails, "replica of Model on node 192.0.2.1 crashed 2 times, first at 00:00:10 UTC"},
		"a replica that lives and crashes between two looks": {nil, func(s *scene) {
			s.Start(s.worker, "ServeReplica:shop:Model").Death = fake.Segfault
		}, fails, "crashed"},
		"a replica that fails its health check": {nil, func(s *scene) { s.replace(s.worker, replica, fake.RayKill) }, fails, "was replaced"},
		"a proxy that fails its health check":   {nil, func(s *scene) { s.replace(s.worker, "Proxy", fake.RayKill) }, fails, "the proxy on node"},
		"a controller that restarts": {
			nil, func(s *scene) { s.head.Find("ServeController").Restarts++ }, fails, "the controller on node 192.0.2.0 was restarted",
		},
		"a fault on a proxy": {nil, (*scene).killTheProxy, passes, ""},
		"a fault on a proxy that takes the controller with it": {
			nil, func(s *scene) { s.killTheProxy(); s.head.Find("ServeController").Restarts++ }, fails, "the controller on node 192.0.2.0 was restarted",
		},
		"a fault on a proxy whose successor crashes": {
			nil, func(s *scene) { s.killTheProxy(); s.replace(s.head, "Proxy", fake.Segfault) }, fails, "the proxy on node 192.0.2.0 crashed",
		},
		"a dashboard that restarts": {nil, func(s *scene) { s.Restarts++; s.pass(time.Minute, nil) }, fails, "the dashboard on node 192.0.2.0 was restarted"},
		"a fault on the GCS, with which the dashboard restarts": {local, func(s *scene) {
			notice := fault.Notice{Control: true, NodeID: s.head.ID, Role: result.GCS, Folder: fault.Folder(s.t.TempDir()), Until: time.Now().Add(time.Minute)}
			require.NoError(s.t, notice.Give(s.runner.config.Workspace))
			s.replace(s.head, "gcs", fake.Segfault)
			s.Restarts++
			s.pass(time.Minute, nil)
		}, passes, ""},
		"a GCS that restarts": {nil, func(s *scene) { s.replace(s.head, "gcs", fake.Segfault) }, fails, "the GCS on node 192.0.2.0 was restarted"},
		"a node that dies, after a replica on it missed its health check": {nil, func(s *scene) {
			s.worker.Find(replica).Death = fake.RayKill
			s.pass(30*time.Second, nil)
			s.worker.Die(fake.MissedHeartbeats)
		}, fails, "^node 192.0.2.1 died at .*missing too many heartbeats; only 1 of 2 nodes were alive"},
		"a node that its cloud takes back":                      {nil, func(s *scene) { s.worker.Die(fake.Preempted) }, blamesTheMachine, "node 192.0.2.1 died"},
		"a node that freezes at the end":                        {nil, func(s *scene) { s.worker.Frozen = true }, fails, "node 192.0.2.1 did not report"},
		"a node of an attached cluster that freezes at the end": {attached, func(s *scene) { s.worker.Frozen = true }, fails, "node 192.0.2.1 did not report"},
		"a node whose last report is late": {attached, func(s *scene) {
			s.worker.Frozen = true
			time.AfterFunc(20500*time.Millisecond, func() {
				s.Lock()
				defer s.Unlock()
				s.worker.Frozen = false
			})
		}, passes, ""},
		"a frozen GCS":                   {nil, func(s *scene) { s.Silent = []string{"/api/v0", "/api/serve"} }, fails, "the GCS did not answer from"},
		"a frozen controller":            {nil, func(s *scene) { s.Silent = []string{"/api/serve"} }, fails, "Serve's controller did not answer"},
		"a frozen dashboard":             {attached, func(s *scene) { s.Silent = []string{"/"} }, fails, "the dashboard did not answer"},
		"a local dashboard that is gone": {local, func(s *scene) { s.Fail = refused }, fails, "the dashboard did not answer"},
		"an app that is gone":            {nil, func(s *scene) { delete(s.Apps, "shop") }, fails, "the app shop was gone"},
		"an app that is sick at the end": {nil, func(s *scene) { s.Apps["shop"].Status = "UNHEALTHY" }, fails, "the app shop was UNHEALTHY"},
		"a silence that passes": {nil, func(s *scene) {
			s.Silent = []string{"/api/v0"}
			s.pass(time.Minute, nil)
			s.Silent = nil
		}, passes, "the GCS did not answer for"},
		"a tunnel that is down at the end": {attached, func(s *scene) { s.Fail = refused }, blamesTheMachine, "could not be examined at the end"},
		"Kubernetes is away for most of the run": {nil, func(s *scene) {
			s.Fail = &ray.StatusError{Status: 503, Body: ray.NoKubernetes + "EOF"}
			s.pass(time.Hour, nil)
			s.Fail = nil
		}, blamesTheMachine, "was not watched for 1h"},
		"a crash while the monitor is away": {nil, func(s *scene) {
			s.replace(s.worker, replica, fake.Segfault)
			time.Sleep(time.Minute)
		}, fails, "crashed"},

		"a head that is replaced, with all that it knew": {nil, func(s *scene) {
			s.Nodes = fake.New(4).Nodes[2:]
		}, fails, "node 192.0.2.0 was lost .*it was the head"},
		"a frozen controller behind a load on somebody's app": {attached, func(s *scene) {
			require.NoError(s.t, os.Remove(filepath.Join(s.runner.config.Workspace, "apps")))
			s.runner.Monitor = New(s.runner.config)
			s.pass(time.Minute, nil)
			s.Silent = []string{"/api/serve"}
		}, fails, "Serve's controller did not answer"},
		"a node that is stopped by hand": {nil, func(s *scene) { s.worker.Die("Expected termination: received SIGTERM") }, passes, "was shut down"},
		"a script that shuts Serve down and starts another": {nil, func(s *scene) {
			s.step.Traits = step.Traits{NamesMetrics: true}
			delete(s.Apps, "shop")
			s.replace(s.head, "ServeController", fake.RayKill)
			s.replace(s.head, "Proxy", fake.RayKill)
			s.head.Find(replica).Death = fake.RayKill
		}, passes, ""},
		"a redeploy": {nil, func(s *scene) {
			s.Apps["shop"].Deployed, s.Apps["shop"].Status = 2, "DEPLOYING"
			s.replace(s.head, replica, fake.RayKill)
			s.pass(time.Minute, nil)
			s.Apps["shop"].Status = "RUNNING"
			s.replace(s.worker, replica, fake.RayKill)
		}, passes, ""},
		"a crash during a redeploy": {nil, func(s *scene) {
			s.Apps["shop"].Deployed = 2
			s.replace(s.head, replica, fake.Segfault)
		}, fails, "crashed"},
		"scaling down": {nil, func(s *scene) {
			s.Apps["shop"].Target, s.worker.Find(replica).Death, s.worker.Find("Proxy").Death = 1, fake.RayKill, fake.RayKill
			s.pass(time.Minute, nil)
			s.worker.Die(fake.Idle)
		}, passes, ""},
		"a planned kill": {nil, (*scene).killAndReplaceTheWorker, passes, ""},
		"a crash elsewhere during a planned kill": {nil, func(s *scene) {
			s.killAndReplaceTheWorker()
			s.replace(s.head, replica, fake.Segfault)
		}, fails, "on node 192.0.2.0 crashed"},
		"a crash at a victim's address, long after": {nil, func(s *scene) {
			s.kill(s.worker)()
			s.pass(3*time.Minute, nil)
			s.replace(s.worker, replica, fake.Segfault)
		}, fails, "crashed"},
		"a planned kill of the head": {nil, func(s *scene) {
			recovered := s.kill(s.head)
			s.Silent = []string{"/"}
			s.pass(2*time.Minute, nil)
			s.Silent = nil
			s.replace(s.worker, "Proxy", fake.RayKill)
			recovered()
		}, passes, ""},
		"a team's own kind of fault": {nil, func(s *scene) {
			s.step.Traits.InjectsFaults = true
			s.replace(s.worker, replica, fake.Segfault)
		}, passes, ""},
		"a crash that the test's own gate allows": {
			func(c *Config) { c.Gated = []string{protocol.Crashes} }, func(s *scene) { s.replace(s.worker, replica, fake.Segfault) }, passes, "crashed",
		},

		"other people's troubles": {attached, func(s *scene) {
			s.Apps["theirs"] = &fake.App{Status: "RUNNING", Target: 1}
			theirs, task := s.Start(s.worker, "ServeReplica:theirs:Model"), s.Start(s.worker, "")
			task.Job = "theirs"
			s.grow(theirs, 10, 5*time.Minute)
			theirs.Death, task.Death, s.Apps["theirs"].Status = fake.Segfault, fake.NoMemory, "UNHEALTHY"
		}, passes, ""},
		"the run's own worker on a shared cluster": {attached, func(s *scene) {
			task := s.Start(s.worker, "")
			task.Job = "ours"
			s.pass(time.Minute, nil)
			task.Death = fake.NoMemory
		}, fails, "a worker on node 192.0.2.1 was killed for memory"},
		"a proxy that grows beside other people's apps": {attached, func(s *scene) {
			s.Start(s.worker, "ServeReplica:theirs:Model")
			s.grow(s.worker.Find("Proxy"), 5, 5*time.Minute)
		}, passes, "other people's work may explain that"},

		"a leak": {
			nil, func(s *scene) { s.grow(s.worker.Find(replica), 5, 4*time.Minute) }, fails,
			"^replica of Model on node 192.0.2.1 leaks memory: from 80 MB to 320 MB, 3.6 GB an hour or 20 MB per 1,000 requests, which fills its node in 4h19m$",
		},
		"a leak of open files": {nil, func(s *scene) {
			s.pass(4*time.Minute, func() { s.head.Find("Proxy").Files += 4 })
		}, fails, "the proxy on node 192.0.2.0 leaks open files"},
		"a leak beside a larger process of its role": {nil, func(s *scene) {
			s.head.Find(replica).MemoryMB = 9000
			s.grow(s.worker.Find(replica), 2, 4*time.Minute)
		}, fails, "on node 192.0.2.1 leaks"},
		"a leak that a redeploy ends": {nil, func(s *scene) {
			s.grow(s.worker.Find(replica), 1, 10*time.Minute)
			s.Apps["shop"].Deployed = 2
			s.replace(s.worker, replica, fake.RayKill)
			s.pass(time.Hour, nil)
		}, fails, "leaks memory"},
		"a leak in a short step after a long one": {nil, func(s *scene) {
			s.pass(10*time.Hour, nil)
			s.step.To = time.Now()
			s.pass(every, nil)
			s.step = protocol.StepSpan{ID: "second", From: time.Now()}
			s.grow(s.worker.Find(replica), 5, 4*time.Minute)
		}, fails, "leaks memory"},
		"growth that levels off": {nil, func(s *scene) {
			s.grow(s.worker.Find(replica), 5, 10*time.Minute)
			s.pass(10*time.Minute, nil)
		}, passes, ""},
		"slow growth": {nil, func(s *scene) { s.grow(s.head.Find("agent"), 0.03, time.Hour) }, passes, "the agent on node 192.0.2.0 keeps gaining memory"},
		"a GCS whose tables fill": {nil, func(s *scene) {
			s.pass(10*time.Minute, func() { s.Tasks, s.head.Find("gcs").MemoryMB = s.Tasks+800, s.head.Find("gcs").MemoryMB+2 })
		}, passes, "tables were still filling"},
		"a GCS that grows with its tables full": {nil, func(s *scene) {
			s.Tasks = 100_000
			s.grow(s.head.Find("gcs"), 2, 10*time.Minute)
		}, fails, "the GCS on node 192.0.2.0 leaks memory"},
		"a GCS whose tables fill in a short step": {nil, func(s *scene) {
			s.pass(2*time.Minute, func() { s.Tasks, s.head.Find("gcs").MemoryMB = s.Tasks+4000, s.head.Find("gcs").MemoryMB+10 })
		}, passes, "tables were still filling"},
		"a GCS that grows in a short step with no tasks": {
			nil, func(s *scene) { s.grow(s.head.Find("gcs"), 10, 2*time.Minute) }, fails, "the GCS on node 192.0.2.0 leaks memory",
		},
		"a GCS whose tables can no longer be read": {nil, func(s *scene) {
			s.NoisyLog = true
			s.grow(s.head.Find("gcs"), 2, 10*time.Minute)
		}, passes, "tables may explain that"},
		"a local raylet that grows": {local, func(s *scene) {
			s.raylet = &ray.Process{PID: 2_000_000, Created: 1}
			s.pass(4*time.Minute, func() { s.raylet.FullMemory.USS += 5 * megabyte })
		}, fails, "the raylet on node .* leaks memory"},
		"a script's actor that grows": {nil, func(s *scene) {
			s.step.Traits = step.Traits{}
			s.grow(s.Start(s.worker, "Table"), 5, 5*time.Minute)
		}, passes, "actor Table on node 192.0.2.1 keeps gaining memory"},

		"a kill for memory": {nil, func(s *scene) {
			s.grow(s.worker.Find(replica), 61.0/720, 3*time.Hour)
			s.replace(s.worker, replica, fake.NoMemory)
		}, fails, "^replica of Model on node 192.0.2.1 was killed for memory at 03:00:10 UTC; it had grown 61 MB an hour"},
		"a kill for memory that others took": {nil, func(s *scene) {
			s.worker.OthersMB = 15000
			s.pass(2*time.Minute, nil)
			s.replace(s.worker, replica, fake.NoMemory)
		}, blamesTheMachine, "other programs had taken 15.0 GB of the machine's 16.0 GB"},
		"a kill by the kernel": {local, func(s *scene) {
			s.kernelKills++
			s.replace(s.worker, replica, fake.Segfault)
		}, fails, "was killed for memory"},
		"a task that the kernel kills": {local, func(s *scene) {
			s.kernelKills++
			s.Start(s.worker, "").Death = fake.Segfault
		}, fails, "a worker on node 192.0.2.1 was killed for memory"},
		"a health check missed on a starved machine": {local, func(s *scene) {
			s.load = 9
			s.replace(s.worker, "Proxy", fake.RayKill)
		}, blamesTheMachine, "was replaced .*starved of CPU"},
		"a crash on a starved machine": {local, func(s *scene) {
			s.load = 9
			s.replace(s.worker, "Proxy", fake.Segfault)
		}, fails, "crashed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, 2, c.config)
				c.play(s)
				report := s.end(protocol.MayPass)

				code, reason := verdict.Of(verdict.OfGates(report.Gates))
				require.Equal(t, c.code, code, "%s\n%+v", reason, report.Cluster.Findings)
				if c.says == "" {
					assert.Equal(t, []result.Finding{}, report.Cluster.Findings, "the result has a list, not null")
					return
				}
				if code == passes {
					require.NotEmpty(t, report.Cluster.Findings)
					reason = report.Cluster.Findings[0].Reason
				}
				assert.Regexp(t, c.says, reason)
			})
		})
	}
}

func TestOnlyWhatIsBeyondDoubtEndsARunEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 2, nil)
		s.grow(s.head.Find("ServeReplica"), 5, 10*time.Minute)
		s.replace(s.worker, "Proxy", fake.RayKill)
		s.pass(30*time.Second, nil)
		assert.Len(t, new(s.runner.Report().Cluster).Serious(), 2, "both show as they come")
		assert.Empty(t, s.runner.Report().Gates, "the leak may level off, and the proxy's node may be dying")

		s.pass(time.Minute, nil)
		require.Len(t, s.runner.Report().Gates, 1)
		assert.Equal(t, "cluster.crashes == 0", s.runner.Report().Gates[0].Expr)

		s.end(protocol.HasFailed)
		stacks, err := os.ReadFile(s.runner.files.Path(stacksFile))
		require.NoError(t, err)
		assert.Contains(t, string(stacks), "==> replica of Model on node 192.0.2.0 <==\nThread 1")
	})
}

func TestWhatDiedBeforeTheRunIsNotItsFinding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 3, attached)
		s.Nodes[2].Die(fake.MissedHeartbeats)
		s.replace(s.worker, "Proxy", fake.Segfault)
		s.Start(s.worker, "").Death = fake.NoMemory
		s.runner.Monitor = New(s.runner.config)
		s.pass(time.Minute, nil)

		report := s.end(protocol.MayPass)

		assert.Empty(t, report.Cluster.Findings)
		assert.Empty(t, report.Gates)
		assert.Contains(t, report.Cluster.Note, "too short to tell a leak")
	})
}

func TestASuccessorGoesOnFromTheCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 2, nil)
		s.replace(s.head, "Proxy", fake.Segfault)
		s.grow(s.worker.Find("ServeReplica"), 5, 80*time.Second)
		require.NoError(t, s.runner.checkpoint())
		s.runner.Monitor = New(s.runner.config)
		_, err := disk.ReadJSON(filepath.Join(s.runner.files.Dir, stateFile), &s.runner.State)
		require.NoError(t, err)
		time.Sleep(35 * time.Second)
		s.grow(s.worker.Find("ServeReplica"), 5, 80*time.Second)

		metrics := s.end(protocol.MayPass).Cluster.Metrics

		assert.EqualValues(t, 1, metrics[protocol.Crashes])
		assert.EqualValues(t, 1, metrics[protocol.Leaks])
		assert.EqualValues(t, 30, metrics[protocol.UnmeasuredS])
	})
}

func TestTheSeriesOfARoleIsThatOfItsWorstProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 2, nil)
		s.head.Find("Proxy").MemoryMB = 500
		s.grow(s.worker.Find("Proxy"), 0.01, time.Hour)

		report := s.end(protocol.MayPass)

		proxy := report.Cluster.Metrics[result.MemoryMB].(map[string]any)["proxy"].(map[string]any)
		assert.Equal(t, []any{80.0, 500.0, 80.0, 500.0}, []any{proxy["first"], proxy["last"], proxy["min"], proxy["max"]})
		assert.InDelta(t, 7.2, proxy["slope_per_h"], 0.3)
		assert.EqualValues(t, 2, report.Cluster.Metrics[result.Replicas].(map[string]any)["last"])
		assert.Contains(t, report.Cluster.Metrics[result.MemoryMB], "dashboard")
		assert.Contains(t, report.PerfMetrics, result.PerfMetric{Name: "cluster_peak_memory_mb_proxy", Value: 500, Type: result.Cost})
	})
}

func TestTheLastLookWaitsForASeriesThatAGateReads(t *testing.T) {
	for name, c := range map[string]struct {
		wanted             []string
		listedAfter, takes time.Duration
		measured           bool
	}{
		"that comes late":    {[]string{"memory_mb.worker"}, 20 * time.Second, 20 * time.Second, true},
		"that never comes":   {[]string{"memory_mb.worker"}, time.Hour, timeout.MonitorRecovery, false},
		"that no gate reads": {[]string{"memory_mb.proxy"}, 20 * time.Second, lastLookEvery, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, 2, func(config *Config) { config.Wanted = c.wanted })
				began := time.Now()
				s.Start(s.worker, "Trainer").ListedAt = began.Add(c.listedAfter)

				report := s.end(protocol.MayPass)

				_, measured := report.Cluster.Metrics[result.MemoryMB].(map[string]any)["worker"]
				assert.Equal(t, c.measured, measured)
				assert.Equal(t, c.takes, time.Since(began))
			})
		})
	}
}

func TestNoAgentIsScraped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 2, nil)
		s.pass(time.Minute, nil)
		s.MetricsTargets = s.MetricsTargets[:1] // The dashboard's own is not listed, so an agent's is the last.
		s.pass(time.Minute, nil)

		assert.Equal(t, []string{"192.0.2.0:44227"}, slices.Compact(s.Scraped))
	})
}

func TestALargeClusterGetsABoundedRateOfRequestsAndOfFindings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 300, nil)
		s.Requests = 0
		s.pass(100*time.Second, nil)
		assert.LessOrEqual(t, s.Requests, 6*100)
		assert.Greater(t, len(s.runner.Processes), 3*300, "every node has had its turn")

		for _, n := range s.Nodes[1:] {
			n.Die(fake.MissedHeartbeats)
		}
		report := s.end(protocol.MayPass)
		assert.EqualValues(t, 299, report.Cluster.Metrics[protocol.DeadNodes])
		encoded, err := json.Marshal(report.Monitored)
		require.NoError(t, err)
		assert.Less(t, len(encoded), 16<<10)
	})
}
