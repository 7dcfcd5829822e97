package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

const locustImports = `
import itertools, socket, sys, time
import gevent.monkey
from locust import FastHttpUser, HttpUser, LoadTestShape, User, constant, events, task
from locust.exception import StopUser
number = itertools.count()
`

// shopper lacks only the body of its task.
const shopper = `
class Shopper(HttpUser):
    wait_time = constant(0.1)
    @task
    def buy(self):
`

const plainShopper = shopper + "        self.client.get('/')\n"

// locustfileCase is run by two users for 3 s, against a service that refuses every second
// request to /half, redirects /moved and answers the rest.
type locustfileCase struct {
	code, fields string
	exit         int
	reason       string
	check        func(t *testing.T, step loadResult, served float64)
}

type loadResult struct {
	metrics map[string]float64
	errors  map[string]int64
}

func loadResultOf(record result.Record) loadResult {
	load := loadResult{map[string]float64{}, stepOf(record, "load").Errors}
	for name, value := range stepOf(record, "load").Metrics {
		load.metrics[name], _ = value.(float64)
	}
	return load
}

func shop(w http.ResponseWriter, r *http.Request, n int64, _ time.Duration) {
	switch {
	case r.URL.Path == "/half" && n%2 == 0:
		refuse(w, r)
	case r.URL.Path == "/moved":
		toLogin(w, r)
	case r.URL.Path == "/hang":
		hang(w, r)
	}
}

func countsAreTheServers(t *testing.T, load loadResult, served float64) {
	assert.Equal(t, served, load.metrics["requests"])
}

func halfFail(t *testing.T, load loadResult, served float64) {
	countsAreTheServers(t, load, served)
	assert.InDelta(t, served/2, load.metrics["failures"], 1)
}

var locustfileCases = map[string]locustfileCase{
	"a raise in catch_response": {code: shopper + `
        with self.client.get("/half", catch_response=True) as reply:
            if reply.status_code != 200:
                raise RuntimeError("the order was refused")`, exit: 41, reason: `RuntimeError: the order was refused \(users.py:\d+\)`, check: halfFail},
	"an assert in catch_response": {code: shopper + `
        with self.client.get("/half", catch_response=True) as reply:
            assert reply.status_code == 200`, exit: 41, reason: "AssertionError", check: halfFail},
	"a raise after a failure is one failure": {code: shopper + `
        self.client.get("/half").raise_for_status()`, exit: 41, reason: "status 500", check: halfFail},
	"a task that always raises": {code: shopper + `
        raise KeyError("setting")`, exit: 40, reason: "KeyError: 'setting'"},
	"users that die": {code: plainShopper + `
    def on_start(self):
        if next(number): raise KeyError("token")`, fields: "users: 10", exit: 40, reason: `9 of 10 Locust users died, with KeyError: 'token' \(users.py:\d+\)`},
	"users that stop themselves": {code: plainShopper + `
        raise StopUser()`, exit: 40, reason: "2 of 2 Locust users stopped themselves"},
	"one user that only sets up": {code: plainShopper + `
class Admin(HttpUser):
    fixed_count = 1
    @task
    def set_up(self):
        raise StopUser()`, fields: "users: 4"},
	"users that hang": {code: shopper + `
        self.client.get("/hang" if next(number) == 3 else "/")`, fields: "users: 2, request_timeout: 1s", exit: 40, reason: "1 of 2 Locust users had waited"},
	"users that send nothing": {code: shopper + "        pass", exit: 40, reason: "reported no request"},
	"an exit code when quitting": {code: plainShopper + `
@events.quitting.add_listener
def judge(environment, **_):
    environment.process_exit_code = 3`, exit: 40, reason: "set process_exit_code to 3"},
	"an exit code from a task": {code: plainShopper + `
        self.environment.process_exit_code = 4`, exit: 40, reason: "set process_exit_code to 4"},
	"a syntax error":    {code: "def", exit: 11, reason: "could not run the locustfile.*SyntaxError"},
	"no users":          {exit: 11, reason: "locustfile: No User class found"},
	"an unknown option": {code: plainShopper, fields: "args: [--colour=red]", exit: 11, reason: "unrecognized arguments: --colour"},
	"a listener that raises": {code: plainShopper + `
@events.test_start.add_listener
def prepare(**_):
    raise OSError("no fixtures")`, exit: 40, reason: "outside its tasks: OSError: no fixtures"},
	"a constructor that raises": {code: plainShopper + `
    def __init__(self, *args):
        raise OSError("no driver")`, exit: 40, reason: "outside its tasks: OSError: no driver"},
	"a stop of the test": {code: plainShopper + `
        if next(number) == 3: gevent.spawn(self.environment.runner.stop)`, exit: 40, reason: "ended the test before the window did"},
	"an exit of the process": {code: plainShopper + `
        sys.exit("out of data")`, exit: 40, reason: "out of data"},
	"a shape that never ends": {code: plainShopper + `
class Flat(LoadTestShape):
    def tick(self):
        return (2, 10)`, check: countsAreTheServers},
	"a shape that pauses and ends": {code: plainShopper + `
class Stages(LoadTestShape):
    stages = iter([(0, 10), (3, 10), (1, 10), None])
    def tick(self):
        if self.runner.shape_last_tick == (3, 10) and not self.runner.stats.total.num_requests:
            return 3, 10
        return next(self.stages)`, fields: "duration: forever", check: countsAreTheServers},
	"a shape that raises": {code: plainShopper + `
class Broken(LoadTestShape):
    def tick(self):
        return 1 / 0`, exit: 40, reason: "shape raised ZeroDivisionError"},
	"calls that are not HTTP": {code: `
class Caller(User):
    wait_time = constant(0.02)
    @task
    def call(self):
        error = [None, None, RuntimeError("StatusCode.DEADLINE_EXCEEDED"), LookupError("no model")][next(number) % 4]
        events.request.fire(request_type="grpc", name="Predict", response_length=0, response_time=500 if error else 20, exception=error)`,
		exit: 41, reason: "DEADLINE_EXCEEDED|no model", check: func(t *testing.T, load loadResult, _ float64) {
			assert.InDelta(t, 500, load.metrics["latency_p99_ms"], 1)
			assert.Equal(t, load.metrics["failures"], float64(load.errors["timeout"]+load.errors["LookupError"]))
		}},
	"a host that is not HTTP": {code: plainShopper + `
    host = "http://127.0.0.1:1"
class Caller(User):
    host = "127.0.0.1:50051"
    wait_time = constant(0.1)
    @task
    def call(self):
        with events.request.measure("grpc", "Echo"):
            assert self.host == "127.0.0.1:50051"`},
	"a call that is not HTTP and hangs": {code: `
class Caller(User):
    wait_time = constant(0.02)
    @task
    def call(self):
        with events.request.measure("rpc", "Echo"):
            if next(number) == 3:
                ours, theirs = socket.socketpair()
                ours.recv(1)`, fields: "users: 2, request_timeout: 1s", exit: 40, reason: "1 of 2 Locust users had waited"},
	"a call that blocks the process": {code: plainShopper + `
        if next(number) == 3: gevent.monkey.get_original("time", "sleep")(1.2)`, fields: "duration: 6s", check: func(t *testing.T, load loadResult, _ float64) {
		assert.Less(t, load.metrics["unmeasured_s"], 2.0)
	}},
	"a call that blocks it for good": {code: plainShopper + `
        gevent.monkey.get_original("time", "sleep")(3600)`, fields: "request_timeout: 1s", exit: 40, reason: `a call in users.py:\d+ has kept all users from running`},
	"calls that another greenlet reports": {code: `
class Listener(User):
    @task
    def listen(self):
        gevent.spawn(self.receive).join()
    def receive(self):
        while True:
            with events.request.measure("ws", "message"):
                time.sleep(0.1)`, fields: "request_timeout: 1s"},
	"think time after a failure": {code: shopper + `
        self.client.get("/half" if next(number) == 1 else "/")
    wait_time = constant(2)`, fields: "users: 1, duration: 5s", exit: 41, check: func(t *testing.T, load loadResult, _ float64) {
		assert.EqualValues(t, 1, load.metrics["failures"])
		assert.Less(t, load.metrics["outage_s"], 1.5)
	}},
	"a redirect of FastHttpUser": {code: `
class Fast(FastHttpUser):
    wait_time = constant(0.1)
    @task
    def get(self):
        self.client.get("/moved")`, exit: 40, reason: `status 302, a redirect to "/login"`},
	"a redirect that status allows": {code: shopper + "        self.client.get('/moved')", fields: "status: [2xx, 302]"},
	"a redirect that the file allows": {code: shopper + `
        with self.client.get("/moved", catch_response=True) as reply:
            reply.success()`},
}

// loadFields gives the case's fields, and the defaults for those that it lacks.
func (c locustfileCase) loadFields() string {
	return fmt.Sprintf("<<: {tool: locust, locustfile: users.py, users: 2, duration: 3s}, %s", c.fields)
}

func TestLocustfiles(t *testing.T) {
	defer light(t)()
	shared := newLocustUser(t)
	for name, c := range locustfileCases {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			u := shared.in(t)
			u.write("users.py", "%s", locustImports+c.code)
			url, served := serveAs(t, shop)
			record := u.runLoad(url, c.loadFields())

			assert.Equal(t, c.exit, *record.ExitCode, record.Reason)
			assert.Regexp(t, c.reason, record.Reason)
			if c.check != nil {
				c.check(t, loadResultOf(record), float64(served.Load()))
			}
		})
	}
}
