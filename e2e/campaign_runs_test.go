package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/result"
)

// hangAfter is less than a run's wait for its machine, so a run that needs that wait counts as hung.
const hangAfter = 9 * time.Minute

// scenario is a test whose outcome is known. In its text, a name in <> is filled in.
type scenario struct {
	name, text string
	// codes has the verdict of each attempt. Every one but the last is followed by `longhaul retry`.
	codes []int
	// excused are the infrastructure errors that the faults may rightly cause. Each is retried.
	excused []int
	// strike, if set, is a fault of its own, made once its script has said <ready>.
	strike func(*trial)
	// alone has it run on the lone machine, and no other run there meanwhile.
	alone bool
}

// A <script> notes its start, prints its lines over a second or two, and reports their number.
const (
	script = `echo >> <dir>/<id>.%[1]s; for n in $(seq <lines>); do echo line $n; sleep 0.3; done; echo '{"lines": <lines>}' > $TEST_OUTPUT_JSON`
	// The machine is full, so the load's guards against a slow generator and service are out of the way.
	traffic = `url: "<service>/<id>", headers: {Key: {env: PLANTED}}, rate: 20, request_timeout: 2m, max_unmeasured: 5m`
	lenient = `load.outage_s < 300, load.outage_at_end_s < 300, load.availability > 0.8`
	// firstTime begins what a script does only at its first start.
	firstTime = `; [ $(wc -l < <dir>/<id>.a) -gt 1 ] || `
)

func command(id, then string) string {
	return fmt.Sprintf("{id: %s, command: %q}", id, fmt.Sprintf(script, id)+then)
}

var (
	plainScenarios = []scenario{
		{name: "commands", codes: []int{0}, text: `{steps: [` + command("a", "") + `, {check: "<service>/"}, ` + command("b", "") + `], gates: [a.lines == b.lines]}`},
		{name: "load", codes: []int{0}, text: `{steps: [load: {` + traffic + `, duration: <lines>s, round: 2s}], gates: [` + lenient + `]}`},
		{name: "parallel", codes: []int{0}, text: `{steps: [parallel: [load: {` + traffic + `, round: 5s, until: a}, ` + command("a", "; <await-load>") + `]], gates: [` + lenient + `]}`},
		{name: "bad-step", codes: []int{40}, text: `{steps: [` + command("a", "; exit 3") + `, ` + command("b", "") + `]}`},
		{name: "bad-gate", codes: []int{41}, text: `{steps: [load: {` + traffic + `, duration: <lines>s}], gates: [load.availability > 0.99, ` + lenient + `]}`},
		{name: "timeout", codes: []int{42}, excused: []int{30}, text: `{timeout: 15s, steps: [` + command("a", "; sleep 1000") + `]}`},
		{name: "cancelled", codes: []int{130}, text: `{steps: [parallel: [load: {` + traffic + `, duration: 20m}, ` + command("a", "; sleep 1000") + `]]}`},
		{name: "retried", codes: []int{40, 0}, text: `{steps: [` + command("a", "") + `, ` + command("b", "; [ $(wc -l < <dir>/<id>.b) -gt 1 ]") + `]}`},
	}
	// These need no fault but their own to go wrong.
	trapScenarios = []scenario{
		{name: "sick", codes: []int{40, 40}, text: `{steps: [` + strings.Replace(command("a", ""), "{", "{setup: true, ", 1) +
			`, load: {` + traffic + `, duration: <lines>s}, check: "<service>/health/<id>"], gates: [` + lenient + `]}`},
		{name: "shutdown", codes: []int{16, 0}, strike: (*trial).shutDown,
			text: `{steps: [` + command("a", firstTime+"{ trap 'exit 0' TERM; <ready>; sleep 1000 & wait; }") + `]}`},
		{name: "full-disk", codes: []int{12, 0}, strike: (*trial).fillDisk, alone: true,
			text: `{steps: [` + command("a", firstTime+"{ <ready>; for n in $(seq 200); do seq 2000; sleep 0.1; done; }") + `]}`},
		{name: "absence", codes: []int{0}, excused: []int{30}, strike: (*trial).stayAway, alone: true,
			text: `{timeout: 40s, steps: [` + command("a", "; <ready>; sleep 2") + `, ` + command("b", "") + `]}`},
	}
	jobScenario = scenario{name: "job", codes: []int{0},
		text: `{cluster: {attach: {address: "<ray>"}}, steps: [{id: a, job: {env: {T: {env: PLANTED}}, run: ` + strconv.Quote(fmt.Sprintf(script, "a")+"; echo $T") + `}}]}`}
	signalScenario = scenario{name: "signals", codes: []int{0}, excused: []int{17},
		text: `{cluster: {attach: {address: "<ray>"}}, steps: [` + victimStep("<dir>/<id>.noted") +
			`, chaos: {every: 1s, one_at_a_time: true, faults: [freeze: {target: worker, for: 5s}, kill: worker]}]}`}
	killScenario = scenario{name: "kills", codes: []int{0}, excused: []int{17},
		text: `{steps: [kill_pods: {selector: {app: <victims>}, namespace: <namespace>, every: 20s, duration: 21s}]}`}
)

// trial is one run, and the pipeline that started it.
type trial struct {
	*campaign
	scenario
	id    string
	lines int
	// cancelAfter is how long after its start a run that is to be cancelled goes on.
	cancelAfter time.Duration
	// detached spares Temporal the polling of a command that watches.
	detached bool
	// verdicts has what the commands printed, but for runs that were refused before they began.
	verdicts []result.Record
	failed   bool
}

func (c *campaign) newTrial(n int, s scenario, random *rand.Rand) *trial {
	return &trial{
		campaign: c, scenario: s, id: fmt.Sprintf("%03d-%s", n, s.name),
		lines: 3 + random.IntN(5), cancelAfter: between(random, 0, 10), detached: random.IntN(4) > 0,
	}
}

func (r *trial) check(ok bool, promise, format string, args ...any) bool {
	r.t.Helper()
	r.failed = r.failed || !ok
	return r.campaign.check(ok, promise, r.id+": "+format, args...)
}

func (r *trial) writeTest(victims string) string {
	fill := []string{"<dir>", r.pipeline.dir, "<id>", r.id, "<lines>", fmt.Sprint(r.lines), "<service>", r.service.URL, "<victims>", victims,
		"<ready>", "touch " + r.pipeline.dir + "/" + r.id + ".ready",
		"<await-load>", "until [ -e " + r.pipeline.dir + "/" + r.id + ".loaded ]; do sleep 0.5; done"}
	if r.kube != nil {
		fill = append(fill, "<ray>", r.guest.url, "<namespace>", r.kube.namespace)
	}
	return r.pipeline.write(r.id+".yaml", "%s", strings.NewReplacer(fill...).Replace(r.text))
}

// longhaul runs a command about the run. The record has no id if the command printed none.
func (r *trial) longhaul(ctx context.Context, args ...string) (record result.Record, code int, stderr string) {
	var stdout, errors bytes.Buffer
	cmd := exec.CommandContext(ctx, r.binary, append(args, "--results", r.bucket.location, "--json")...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.pipeline.dir, r.pipeline.env, &stdout, &errors
	if r.alone {
		cmd.Env = append(slices.Clone(cmd.Env), "LONGHAUL_TASK_QUEUE="+loneQueue)
	}
	_ = cmd.Run()
	r.checkForSecrets(r.id+": what "+args[0]+" printed", stdout.String()+errors.String())
	_ = json.Unmarshal(stdout.Bytes(), &record)
	return record, cmd.ProcessState.ExitCode(), errors.String()
}

// drive takes the run through its planned verdicts.
func (r *trial) drive() {
	ctx, stop := context.WithCancel(r.t.Context())
	victims := ""
	if r.name == killScenario.name {
		victims = <-r.victims
		defer func() { r.victims <- victims }()
	}
	var interfering sync.WaitGroup
	if r.alone {
		r.lone.turn.Lock()
		defer r.lone.turn.Unlock()
	}
	start := []string{"run", r.writeTest(victims), "--id", r.id}
	interfering.Go(func() { r.interfere(ctx) })
	defer interfering.Wait()
	defer stop()

	var previous result.Record
	for planned, tries := r.codes, 1; len(planned) > 0; tries++ {
		record, ok := r.attempt(ctx, start, previous)
		if !ok {
			return
		}
		code := *record.ExitCode
		refused := code == result.ExitStore && record.Environment["host"] == "" // It never reached a machine.
		if start, previous = []string{"retry", r.id}, record; !refused {
			r.verdicts = append(r.verdicts, record)
		}
		switch {
		case code == planned[0]:
			planned = planned[1:]
		case refused:
			r.count("attempts refused at the start, since S3 was down", 1)
		case slices.Contains(r.excused, code):
			r.count(fmt.Sprintf("attempts of %s that ended with exit %d", r.name, code), 1)
		default:
			r.check(false, wrongVerdict, "exit %d instead of %d: %s", code, planned[0], record.Reason)
			return
		}
		if !r.check(tries < 20, hung, "20 attempts ended with an infrastructure error") {
			return
		}
	}
}

// attempt repeats a command that could not reach Temporal or the store, as a pipeline would.
func (r *trial) attempt(ctx context.Context, start []string, previous result.Record) (result.Record, bool) {
	ctx, stop := context.WithTimeout(ctx, hangAfter)
	defer stop()
	for args := start; ; {
		if args[0] == "run" && r.detached {
			// If this fails, the same command without the flag follows.
			if _, code, _ := r.longhaul(ctx, append(args, "--detach")...); code == 0 {
				_ = r.temporal.GetWorkflow(ctx, r.id, "").Get(ctx, nil)
			}
		}
		record, code, stderr := r.longhaul(ctx, args...)
		switch {
		case ctx.Err() != nil:
			return record, r.check(false, hung, "%s has not ended after %s:\n%s", args[0], hangAfter, stderr)
		case args[0] == "status" && code == 0:
			// A `retry` that failed may have started its attempt all the same.
			if args = start; record.ExitCode == nil || !record.StartedAt.Equal(previous.StartedAt) {
				args = []string{"watch", r.id}
			}
			continue
		case record.ExitCode != nil:
			return record, r.check(code == *record.ExitCode, wrongVerdict, "%s exits with %d, and prints %d", args[0], code, *record.ExitCode)
		case code != result.ExitTemporal && code != result.ExitStore:
			return record, r.check(false, wrongVerdict, "%s exits with %d and no verdict:\n%s", args[0], code, stderr)
		case args[0] == "retry":
			args = []string{"status", r.id}
		}
		r.count("commands repeated, since Temporal or S3 was down", 1)
		poll.Sleep(ctx, 2*time.Second)
	}
}

// interfere does what the scenario needs from outside, once the run's script or load has begun.
func (r *trial) interfere(ctx context.Context) {
	if r.strike != nil {
		if poll.Until(ctx, 200*time.Millisecond, func() (bool, error) { return disk.Exists(filepath.Join(r.pipeline.dir, r.id+".ready")), nil }) == nil {
			r.count("fault: "+r.name, 1)
			r.strike(r)
		}
		return
	}
	if poll.Until(ctx, 200*time.Millisecond, func() (bool, error) { served, _ := r.service.of("/" + r.id); return served >= 60, nil }) != nil {
		return
	}
	r.pipeline.write(r.id+".loaded", "")
	for pause := r.cancelAfter; r.codes[0] == result.ExitCancelled && poll.Sleep(ctx, pause); pause = 2 * time.Second {
		if _, code, _ := r.longhaul(ctx, "cancel", r.id); code == 0 {
			return
		}
	}
}
