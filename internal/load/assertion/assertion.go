// Package assertion compiles and evaluates `assert`, an expression over an HTTP reply.
package assertion

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/longhaul-tests/longhaul/internal/base/expression"
)

const names = "status, headers, body or json"

// ErrNotJSON fails an assertion that reads json, whatever it says about it.
var ErrNotJSON = errors.New("the body is not JSON")

// scope is what an expression can read.
type scope struct {
	Status  int                `expr:"status"`
	Headers map[string]any     `expr:"headers"`
	Body    string             `expr:"body"`
	JSON    any                `expr:"json"`
	Budget  *expression.Budget `expr:"$budget"`
}

// Assertion may be evaluated by several goroutines at once.
type Assertion struct {
	program *vm.Program
	reads   reads
}

// Compile refuses an expression that has an unknown name, cannot give true or false,
// does too much work for any reply, or reads nothing of the reply.
func Compile(source string) (*Assertion, error) {
	a := &Assertion{reads: reads{}}
	switch err := expression.Check(source, expr.Env(scope{}), expr.AsBool(), expr.Patch(a.reads)); {
	case a.reads["$env"]:
		return nil, errors.New("unknown name $env: use " + names)
	case a.reads[expression.BudgetName]:
		return nil, errors.New("unknown name " + expression.BudgetName + ": use " + names)
	case err == nil && !a.reads["status"] && !a.reads["headers"] && !a.ReadsBody():
		return nil, errors.New("it reads nothing of the reply: use " + names)
	case err == nil:
		if err := a.compile(source); err != nil {
			return nil, err
		}
		return a, nil
	case strings.HasPrefix(err.Error(), "unknown name"):
		return nil, fmt.Errorf("%w: use %s", err, names)
	case strings.HasPrefix(err.Error(), "expected bool"):
		return nil, errors.New("it must give true or false: compare it with something")
	default:
		return nil, err
	}
}

func (a *Assertion) compile(source string) (err error) {
	if a.program, err = expression.Compile(source, expr.Env(scope{}), expr.AsBool(), expr.Patch(lowerHeaderNames{})); err != nil {
		return err
	}
	// With a made-up reply, no other error of a trial says anything.
	if _, err := a.Holds(200, func() map[string]any { return nil }, []byte("{}")); errors.Is(err, expression.ErrBudget) {
		return err
	}
	return nil
}

// ReadsBody says whether [Assertion.Holds] needs the body.
func (a *Assertion) ReadsBody() bool { return a.reads["body"] || a.reads["json"] }

// Holds is true only if the expression gives true. Headers gives texts by their names in lower case.
func (a *Assertion) Holds(status int, headers func() map[string]any, body []byte) (holds bool, err error) {
	s := scope{Status: status, Budget: expression.NewBudget(len(body))}
	if a.reads["headers"] {
		s.Headers = headers()
	}
	if a.reads["body"] {
		s.Body = string(body)
	}
	if a.reads["json"] {
		if s.JSON, err = parseJSON(body); err != nil {
			return false, err
		}
	}
	value, err := expression.Run(a.program, s, s.Budget)
	return value == true, err
}

func parseJSON(body []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil, ErrNotJSON
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, ErrNotJSON
	}
	return withNumbers(value), nil
}

// withNumbers makes whole numbers integers, so that long ids compare exactly and % applies.
func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return int(whole)
		}
		number, _ := v.Float64() // One that is too large is infinite.
		return number
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case map[string]any:
		for key, item := range v {
			v[key] = withNumbers(item)
		}
	}
	return value
}

// reads collects the names in an expression.
type reads map[string]bool

func (r reads) Visit(node *ast.Node) {
	if name, ok := (*node).(*ast.IdentifierNode); ok {
		r[name.Value] = true
	}
}

// lowerHeaderNames lets a header be named in any case. Without it,
// `headers["X-Error"] == nil` would hold for every reply.
type lowerHeaderNames struct{}

func (lowerHeaderNames) Visit(node *ast.Node) {
	var from, key ast.Node
	switch n := (*node).(type) {
	case *ast.MemberNode:
		from, key = n.Node, n.Property
	case *ast.BinaryNode:
		from, key = n.Right, n.Left
	case *ast.BuiltinNode:
		if n.Name == "get" && len(n.Arguments) == 2 {
			from, key = n.Arguments[0], n.Arguments[1]
		}
	}
	name, isName := from.(*ast.IdentifierNode)
	if text, isText := key.(*ast.StringNode); isName && isText && name.Value == "headers" {
		text.Value = strings.ToLower(text.Value)
	}
}
