package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// loadFlags are named after the fields of the load step.
type loadFlags struct {
	config          step.Load
	body            string
	headers, stages []string
	portable        bool
}

func (a *app) loadCommand() *cobra.Command {
	var f loadFlags
	command := &cobra.Command{
		Use:   "load URL",
		Short: "Send load to a URL with the built-in generator, and print its metrics",
		Long: `Send load to a URL without a test file, for a quick look. The command needs no server and
stores nothing. It prints a line each second to standard error, and at the end the metrics
to standard output. Ctrl-C ends the load early and prints what was measured.

The exit code is 0, or one of these:

  40  no request got a good reply
  41  more than 1% of the requests failed, or the service had a long outage or was
      down at the end
  17  the generator could not keep up with --rate
  14  this machine allows too few open files or ports`,
		Example: `  longhaul load http://127.0.0.1:8000/ --connections 64 --duration 30s
  longhaul load http://127.0.0.1:8000/ --rate 500 --body ok --json
  longhaul load http://127.0.0.1:8000/v1/completions --stream openai --request-bodies prompts.jsonl \
    --stage duration=1m,rate=20,ramp --stage name=peak,duration=5m,rate=20`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := f.load(args[0], cmd.Flags().Changed)
			if err != nil {
				return err
			}
			return a.sendLoad(cmd.Context(), config, f.portable)
		},
	}
	c, flags := &f.config, command.Flags()
	c.Duration, c.RequestTimeout = step.Duration(10*time.Second), step.Duration(10*time.Second)
	flags.IntVarP(&c.Connections, "connections", "c", 0, "the `number` of connections (default 10); with --rate, the upper limit")
	flags.IntVarP(&c.Threads, "threads", "t", 0, "the `number` of cores to use (default: up to all)")
	flags.Float64Var(&c.Rate, "rate", 0, "send this `number` of requests a second, however slow the replies are")
	flags.IntVar(&c.Users, "users", 0, "the `number` of users, each with a connection")
	flags.Float64Var(&c.RatePerUser, "rate-per-user", 0, "each user sends at most this `number` of requests a second")
	flags.VarP(durationFlag{&c.Duration}, "duration", "d", "how long to send load, such as 30s, 2h or forever")
	flags.Var(durationFlag{&c.Skip}, "skip", "leave this much time at the start out of the metrics")
	flags.StringSliceVar((*[]string)(&c.Statuses), "status", nil, "the HTTP `statuses` that count as good, such as 302 or 2xx,429 (default 2xx)")
	flags.StringVar(&c.Contains, "contains", "", "a `text` that each reply's body must contain")
	flags.StringVar(&c.Assert, "assert", "", "an `expression` over status, headers, body and json that must be true of each reply")
	flags.StringVar(&f.body, "body", "", "the exact `text` that each reply's body must be")
	flags.StringArrayVar(&f.stages, "stage", nil, "add a stage, as `name=up,duration=30s,rate=100,ramp`, or with users or connections (repeatable)")
	flags.StringVar(&c.Arrivals, "arrivals", "", "with a rate, the `spacing` of requests: even or poisson")
	flags.Int64Var(&c.Seed, "seed", 0, "the `number` that chooses the times of poisson")
	flags.StringVar(&c.Stream, "stream", "", "read each reply as a stream of this `kind`: sse, openai or lines")
	flags.Float64Var(&c.Disconnect, "disconnect", 0, "abandon this `share` of the streams")
	flags.Var(durationFlag{&c.SLO.TTFT}, "slo-ttft", "count in goodput only the streams with a first token within this time")
	flags.Var(durationFlag{&c.SLO.TPOT}, "slo-tpot", "and only those with at most this time for each further token")
	flags.Var(durationFlag{&c.SLO.Latency}, "slo-latency", "and only the replies that are whole within this time")
	flags.StringVar((*string)(&c.RequestBodies), "request-bodies", "", "send the JSON lines of this `file` in turn")
	flags.StringVar(&c.Method, "method", "", "the request's `method` (default GET, or POST with --request-bodies)")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add a header, as `'Name: value'` (repeatable)")
	flags.StringVar(&c.RequestBody, "request-body", "", "send this `text` as the request's body")
	flags.StringVar((*string)(&c.RequestBodyFile), "request-body-file", "", "send this `file` as the request's body")
	flags.Var(durationFlag{&c.RequestTimeout}, "request-timeout", "how long to wait for a reply")
	flags.BoolVar(&c.Insecure, "insecure", false, "accept any TLS certificate")
	flags.BoolVar(&f.portable, "portable", false, "turn off the faster code for plain HTTP on Linux")
	return withFlags(command, a.jsonFlag)
}

// load gives the step that the flags stand for, checked as in a test file.
func (f *loadFlags) load(address string, given func(flag string) bool) (step.Load, error) {
	config := f.config
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return config, usagef("%q is not a URL that starts with http:// or https://", address)
	case parsed.User != nil:
		return config, usagef("a user name in the URL would not be sent: give an Authorization header with --header")
	case config.Duration == 0:
		return config, usagef("--duration: must be above 0")
	}
	config.URL, config.Headers = step.URL(address), map[string]step.Header{}
	if given("body") {
		config.Body = &f.body
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return config, usagef("--header takes 'Name: value', not %q", header)
		}
		values := step.Header{Text: strings.TrimSpace(value)}
		name = http.CanonicalHeaderKey(name)
		if earlier, ok := config.Headers[name]; ok {
			values = earlier.With(values)
		}
		config.Headers[name] = values
	}
	if _, err := request.Body(config.Request, ""); err != nil {
		return config, usagef("%v", err)
	}
	for _, written := range f.stages {
		stage, err := parseStage(written)
		if err != nil {
			return config, usagef("--stage %s: %v", written, err)
		}
		config.Stages = append(config.Stages, stage)
	}
	if _, err := os.Stat(string(config.RequestBodies)); err != nil && config.RequestBodies != "" {
		return config, usagef("--request-bodies: %v", err)
	}
	outline := step.Outline{Given: map[string]bool{}, ReadFile: func(path step.Path) ([]byte, error) { return os.ReadFile(string(path)) }}
	flagOf := strings.NewReplacer("_", "-", "headers", "header", "stages", "stage").Replace
	for _, field := range []string{"connections", "threads", "rate", "users", "rate_per_user", "request_timeout", "status", "duration", "disconnect", "request_body_file"} {
		outline.Given[field] = given(flagOf(field))
	}
	config.Outline(&outline)
	if len(outline.Problems) > 0 {
		return config, usagef("--%s: %s", flagOf(outline.Problems[0].Field), outline.Problems[0].Message)
	}
	return config, nil
}

func parseStage(written string) (stage step.Stage, err error) {
	for part := range strings.SplitSeq(written, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "name":
			stage.Name = value
		case "duration":
			err = stage.Duration.UnmarshalText([]byte(value))
		case "rate":
			stage.Rate = new(float64)
			*stage.Rate, err = strconv.ParseFloat(value, 64)
		case "users":
			stage.Users = new(int)
			*stage.Users, err = strconv.Atoi(value)
		case "connections":
			stage.Connections = new(int)
			*stage.Connections, err = strconv.Atoi(value)
		case "ramp":
			stage.Ramp, err = strconv.ParseBool(cmp.Or(value, "true"))
		default:
			err = fmt.Errorf("%q is not name, duration, rate, users, connections or ramp", name)
		}
		if err != nil {
			break
		}
	}
	return stage, err
}

func (a *app) sendLoad(ctx context.Context, config step.Load, portable bool) error {
	var tally series.Aggregator
	show := func(s series.Sample) error {
		tally.Add(config, s)
		if s.Kind == series.Second && !s.Drain {
			a.say("%s", secondText(s))
		}
		return nil
	}
	interrupted := func() (reexec.StopRequest, bool) {
		return reexec.StopRequest{At: time.Now(), Grace: protocol.AbortGrace(config)}, ctx.Err() != nil
	}
	err := generator.Driver{Portable: portable}.Run(driver.Job{Config: config}, driver.ToFunc(show, interrupted))
	if err != nil {
		return verdict.New(result.ExitTool, err.Error())
	}
	metrics := tally.Metrics(config)
	if latency := tally.Window.Latency; latency != nil {
		metrics["latency_p999_ms"] = latency.PercentileMS(99.9)
	}
	printed, table := tally.AllMetrics(config), metricsTable(metrics)
	for name, value := range metrics {
		printed[name] = value
	}
	for _, stage := range config.Stages {
		stages, _ := printed["stages"].(map[string]any)
		if own, begun := stages[stage.Name].(map[string]any); begun {
			table += "\n" + stage.Name + ": " + strings.Join(metricsText(own), " ") + "\n"
		}
	}
	if err := a.print(printed, func() string { return table }); err != nil {
		return err
	}
	for _, cause := range slices.Sorted(maps.Keys(tally.Window.Errors)) {
		a.say("%d failed: %s", tally.Window.Errors[cause], cause)
	}
	if note := series.Bottleneck(metrics); note != "" {
		a.say("note: %s", note)
	}
	if code, reason := tally.Verdict(config); code != 0 {
		return verdict.New(code, reason)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return judgeAlone(config, tally, metrics)
}

// judgeAlone applies the default gates, as a test of this one load would.
func judgeAlone(config step.Load, tally series.Aggregator, metrics map[string]float64) error {
	var outline step.Outline
	config.Outline(&outline)
	load := result.Step{ID: "load", Kind: "load", Metrics: map[string]any{}, Errors: tally.Window.Errors, ErrorExamples: tally.Examples}
	for name, value := range metrics {
		load.Metrics[name] = value
	}
	gates, err := gate.Judge(protocol.JudgeInput{Guards: protocol.GuardsOf(load.ID, outline.DefaultGates), Steps: []result.Step{load}})
	return cmp.Or(err, verdict.OfGates(gates))
}

func secondText(s series.Sample) string {
	line := text.Number(float64(s.To)/1000) + "s: " + strconv.FormatInt(s.Requests, 10) + " requests"
	if s.Latency != nil {
		line += ", p99 " + text.Number(s.Latency.PercentileMS(99)) + " ms"
	}
	if s.TTFT != nil {
		line += fmt.Sprintf(", %d tokens, first token p99 %s ms", s.Tokens, text.Number(s.TTFT.PercentileMS(99)))
	}
	if s.Failures > 0 {
		line += ", " + strconv.FormatInt(s.Failures, 10) + " failed, the last with: " + s.LastError
	}
	return line
}
