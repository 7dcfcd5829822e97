// Package gate checks and evaluates the expressions of a test file.
package gate

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"

	"github.com/longhaul-tests/longhaul/internal/base/expression"
	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Metric is a gate's reference to a metric: step.name, or step.name.part.
type Metric struct {
	Step string
	Path []string
	// HasDefault is set on the left of ??, where the gate can do without the metric.
	HasDefault bool
}

func (m Metric) String() string { return m.Step + "." + strings.Join(m.Path, ".") }

// Gate is a parsed expression. In it `x.y` is a metric if x is a step, and a
// bare name is a param; so a step and a param may share a name.
type Gate struct {
	source string
	root   ast.Node
	params map[string]any
	// names are the params that it uses.
	names   []string
	Metrics []Metric
}

// Parse checks the syntax, and that every name is a param or one of steps.
// Steps maps each name that the expression may use to a step's id.
func Parse(source string, params map[string]any, steps map[string]string) (*Gate, error) {
	root, err := expression.Parse(source)
	if err != nil {
		return nil, err
	}
	g := &Gate{source: source, root: root, params: params}
	metrics := &metricFinder{gate: g, steps: steps, found: map[ast.Node]int{}}
	ast.Walk(&g.root, metrics)
	if metrics.err != nil {
		return nil, metrics.err
	}

	used, declared := expression.Names(g.root)
	for _, name := range used {
		if _, ok := params[name]; ok {
			g.names = append(g.names, name)
			continue
		}
		if name == "seconds" || slices.Contains(declared, name) || strings.HasPrefix(name, variablePrefix) {
			continue
		}
		if _, ok := steps[name]; ok {
			return nil, fmt.Errorf("%s is a step: name one of its metrics, as in %[1]s.duration_s", name)
		}
		known := slices.AppendSeq(slices.Collect(maps.Keys(params)), maps.Keys(steps))
		return nil, fmt.Errorf("unknown name %s: %s", name, suggest.Hint(name, known))
	}
	return g, nil
}

// ParseAmong is Parse for a gate of a run, which may name any of its steps.
func ParseAmong(steps []result.Step, source string, params map[string]any) (*Gate, error) {
	ids := map[string]string{}
	for _, s := range steps {
		ids[s.ID] = s.ID
	}
	return Parse(source, params, ids)
}

// Value evaluates an expression over params alone.
func Value(source string, params map[string]any) (any, error) {
	g, err := Parse(source, params, nil)
	if err != nil {
		return nil, err
	}
	return run(g.root, g.env())
}

// Evaluate judges the gate. It never passes over a metric that is missing.
func (g *Gate) Evaluate(steps []result.Step) result.Gate {
	outcome := result.Gate{Expr: g.source, Values: map[string]any{}}
	env, missing := g.bind(measured(steps).lookUp)
	for _, metric := range g.Metrics {
		if value := measured(steps).lookUp(metric); value != nil {
			outcome.Values[metric.String()] = value
		}
	}
	if missing != nil {
		outcome.Reason = fmt.Sprintf("%s was not measured, so the gate %s cannot pass", missing, g.source)
		return outcome
	}
	value, err := g.runStrictly(env)
	passed, isBool := value.(bool)
	switch {
	case err != nil:
		outcome.Reason = fmt.Sprintf("the gate %s cannot be evaluated: %v", g.source, err)
	case !isBool:
		outcome.Reason = fmt.Sprintf("the gate %s gave %v, not true or false", g.source, value)
	case !passed:
		outcome.Reason = g.explain(g.root, env)
	default:
		outcome.Passed = true
	}
	return outcome
}

// bind gives the expression's variables, and the first metric that it needs and lacks.
func (g *Gate) bind(valueOf func(Metric) any) (env map[string]any, missing *Metric) {
	env = g.env()
	for i, metric := range g.Metrics {
		value := valueOf(metric)
		if value == nil && !metric.HasDefault {
			return env, &metric
		}
		env[variable(i)] = wholeAsInt(value)
	}
	return env, nil
}

// print gives a part of the expression with the metrics' own names.
func (g *Gate) print(node ast.Node) string {
	text := node.String()
	// The library drops the parentheses around a default on an operator's right, which its own parser then demands.
	if operation, ok := node.(*ast.BinaryNode); ok && operation.Operator != "??" {
		text = withDefault.ReplaceAllString(text, "($1$2)")
	}
	for i, metric := range g.Metrics {
		text = strings.ReplaceAll(text, variable(i), metric.String())
	}
	return text
}

func (g *Gate) env() map[string]any { return g.envOf(g.names) }

// envOf has only the params that are named, since compiling takes time for each.
func (g *Gate) envOf(names []string) map[string]any {
	env := map[string]any{}
	for _, name := range names {
		if value, ok := g.params[name]; ok {
			env[name] = wholeAsInt(value)
		}
	}
	return env
}

// wholeAsInt undoes what a trip through JSON does to integers, which % needs.
func wholeAsInt(value any) any {
	if number, ok := value.(float64); ok && number == math.Trunc(number) && math.Abs(number) < 1<<31 {
		return int(number)
	}
	return value
}

// measured is the steps of a run, as the source of a gate's metrics.
type measured []result.Step

func (steps measured) lookUp(metric Metric) any {
	var value any = stepOf(steps, metric.Step).Metrics
	for _, key := range metric.Path {
		list, _ := value.([]any)
		if index, err := strconv.Atoi(key); err == nil && index >= -len(list) && index < len(list) {
			value = list[(index+len(list))%len(list)]
			continue
		}
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

var secondsFunction = expr.Function("seconds", func(args ...any) (any, error) {
	var d step.Duration
	err := d.UnmarshalText(fmt.Append(nil, args[0]))
	return d.Std().Seconds(), err
}, new(func(string) float64))

func run(node ast.Node, env map[string]any, patches ...expr.Option) (any, error) {
	source := node.String()
	if err := expression.Check(source, expr.Env(env), secondsFunction); err != nil {
		return nil, err
	}
	return evaluate(source, env, patches...)
}

// evaluate takes a source whose types have been checked.
func evaluate(source string, env map[string]any, options ...expr.Option) (any, error) {
	budget := expression.NewBudget(0)
	env = maps.Clone(env)
	env[expression.BudgetName] = budget
	program, err := expression.Compile(source, append([]expr.Option{expr.Env(env), secondsFunction}, options...)...)
	if err != nil {
		return nil, err
	}
	return expression.Run(program, env, budget)
}

// withDefault matches a metric and its default, with or without parentheses.
var withDefault = regexp.MustCompile(`\((\$\w+ \?\? -?[\d.]+)\)|(\$\w+ \?\? -?[\d.]+)`)

const variablePrefix = "$metric_"

// variable names the identifier that stands for a gate's i-th metric.
func variable(i int) string { return variablePrefix + strconv.Itoa(i) + "_" }

// metricFinder replaces each reference to a metric with a variable. The walk
// visits children first, so a.b.c is found as a.b and then extended.
type metricFinder struct {
	gate  *Gate
	steps map[string]string
	found map[ast.Node]int
	err   error
}

func (f *metricFinder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if i, ok := f.found[n.Left]; ok && n.Operator == "??" {
			f.gate.Metrics[i].HasDefault = true
		}
	case *ast.MemberNode:
		owner, isName := n.Node.(*ast.IdentifierNode)
		if !isName || n.Method {
			return
		}
		i, isMetric := f.found[owner]
		id, isStep := f.steps[owner.Value]
		if !isMetric && !isStep {
			return
		}
		// The whole path must be known, or a missing value could slip into a comparison as nil.
		used, _ := expression.Names(n.Property)
		key, err := run(n.Property, f.gate.envOf(used))
		if err != nil {
			f.err = fmt.Errorf("the key of a metric may use only params: %w", err)
		}
		if isStep {
			i, owner = len(f.gate.Metrics), &ast.IdentifierNode{Value: variable(len(f.gate.Metrics))}
			f.found[owner] = i
			f.gate.Metrics = append(f.gate.Metrics, Metric{Step: id})
		}
		f.gate.Metrics[i].Path = append(f.gate.Metrics[i].Path, fmt.Sprint(key))
		ast.Patch(node, owner)
	}
}
