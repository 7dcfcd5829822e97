package tool

import (
	"regexp"
	"time"
)

// Default is the tool of a load that names none.
const Default = "builtin"

const locustVersion = "2.43.3"

// All are the tools, in the order in which messages list them. Each needs a driver in package runner.
var All = []Tool{
	{
		Name: Default, Title: "the built-in generator",
		Features: Rate | Users | Connections | Retries | RequestBody | BodyText | Assert | AnyStatus | AnyHeader | Secrets |
			CheckedTLS | FractionalTimeout | FractionalDuration | Binary | OnNodes | OnPods | Shapes | Streams,
		Gauged:  true,
		Silence: 10 * time.Second,
	},
	{
		Name: "hey", Title: "hey",
		Features:          Connections | RequestBody | AnyStatus | FractionalDuration | Binary | OnNodes,
		Methods:           []string{"GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"},
		HeaderName:        regexp.MustCompile(`^[\w-]+$`),
		OwnName:           []string{"User-Agent"},
		ContentType:       "text/html",
		Probed:            true,
		ReportsAfterDrain: true,
		Silence:           10 * time.Second,
		// Other programs are named hey too, and this one has no flag for its version.
		Program: &Program{
			Flag: "-h", Answer: regexp.MustCompile(`Usage: hey \[options`), FlagFails: true,
			Version: "0.1.5", GoModule: "github.com/rakyll/hey",
		},
	},
	{
		Name: "wrk", Title: "wrk",
		Features:     Connections | FractionalDuration | Binary | OnNodes,
		Methods:      []string{"GET"},
		EqualThreads: true,
		Probed:       true,
		Silence:      10 * time.Second,
		Program:      &Program{Flag: "--version", Answer: regexp.MustCompile(`^\s*wrk\s+(\S+)`), FlagFails: true},
	},
	{
		Name: "locust", Title: "Locust",
		Features: Users | Retries | RequestBody | BodyText | AnyStatus | AnyHeader | Secrets | CheckedTLS | FractionalTimeout |
			Locustfile | OnPods,
		Instead: map[Feature]string{Rate: "give users", Connections: "give users", Assert: "check the reply in a locustfile"},
		// It takes a while to start and to end.
		Silence: time.Minute,
		Image:   "locustio/locust:" + locustVersion,
		// That keeps a worker, which has one core, far from its limit.
		UsersPerWorker: 20,
		// An answer also proves that Locust imports. Python 3.12 has builds of all its compiled dependencies.
		Program: &Program{Flag: "--version", Answer: regexp.MustCompile(`(?mi)^locust (\d+\.\S+)`), Version: locustVersion, Python: "3.12"},
	},
}
