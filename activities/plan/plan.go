// Package plan has the activities that read a test and judge its gates, which
// workflow code must not do itself.
package plan

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/load"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/internal/spec/inline"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities. A retry is resolved on the machine of the attempt before, if that is there.
func Register(shared, own machine.Registry, h machine.Host, kinds *step.Registry) {
	r := resolver{host: h, kinds: kinds, server: new(server)}
	for _, registry := range []machine.Registry{shared, own} {
		machine.Register(registry, protocol.Resolve, machine.WithBlobs(h, r.resolve))
		machine.Register(registry, protocol.ClaimGroup, func(ctx context.Context, in protocol.GroupInput) (protocol.Resolved, error) {
			return r.begin(ctx, in.Request, in.Plan)
		})
	}
	machine.Register(own, protocol.ExtendPlan, r.extend)
	machine.Register(shared, protocol.Judge, func(_ context.Context, in protocol.JudgeInput) ([]result.Gate, error) { return gate.Judge(in) })
	machine.Register(shared, protocol.JudgeTrial, func(_ context.Context, in protocol.CapacityTrial) (result.Trial, error) { return gate.JudgeTrial(in) })
}

type resolver struct {
	host   machine.Host
	kinds  *step.Registry
	server *server
}

func (r resolver) resolve(ctx context.Context, req protocol.Request) (protocol.Resolved, error) {
	plan, err := catalog.Resolve(req, r.kinds)
	if err != nil {
		return protocol.Resolved{}, err
	}
	if plan.Session && req.Retry != nil {
		return protocol.Resolved{}, verdict.New(result.ExitUsage, "its steps came from the workflow that opened its cluster: run that one again")
	}
	return r.begin(ctx, req, plan)
}

// extend gives a session's plan with the steps that its request has by now. It stores nothing, so a second call gives the same.
func (r resolver) extend(_ context.Context, in protocol.ExtendInput) (protocol.Extension, error) {
	plan, err := catalog.Resolve(in.Request, r.kinds)
	if err != nil {
		return protocol.Extension{}, err
	}
	if plan.Kubernetes && in.Env.Kubernetes == nil {
		return protocol.Extension{}, verdict.OfTest("the step needs Kubernetes, and the cluster was opened without it")
	}
	run, err := r.host.Open(in.Env)
	if err == nil {
		err = r.host.Policy.Permit(plan, in.Env)
	}
	if err != nil {
		return protocol.Extension{}, err
	}
	added := protocol.Extension{Step: plan.Steps[len(plan.Steps)-1], Tools: plan.Tools}
	added.Guards = slices.DeleteFunc(plan.Guards, func(g protocol.Guard) bool { return g.Step != added.Step.ID })
	return added, r.host.NoteSecrets(run.Workspace, r.kinds, added.Step)
}

// attempt is one that is being begun.
type attempt struct {
	resolver
	protocol.Resolved
	request protocol.Request
	store   store.Store
	// kept is the claim of the cluster that it takes over, if any.
	kept *machine.Claim
	// carried has, by step, what earlier attempts measured: a series.Carried or a protocol.Schedule.
	carried map[string]any
}

// begin stores the plan of the run's next attempt and makes this machine the run's. A
// second call returns what the first one stored.
func (r resolver) begin(ctx context.Context, req protocol.Request, plan protocol.Plan) (_ protocol.Resolved, err error) {
	a := &attempt{resolver: r, request: req, Resolved: protocol.Resolved{Plan: plan}, carried: map[string]any{}}
	if a.Env, err = r.env(req, plan, activity.GetInfo(ctx).WorkflowExecution); err != nil {
		return protocol.Resolved{}, err
	}
	if err := r.host.Policy.Permit(plan, a.permitted()); err != nil {
		return protocol.Resolved{}, err
	}
	if err := store.Check(ctx, a.Env.Results); err != nil {
		return protocol.Resolved{}, err
	}
	if a.store, err = store.Open(a.Env.Results); err != nil {
		return protocol.Resolved{}, err
	}
	var past history
	if req.Retry != nil {
		if past, err = a.lookBack(ctx); err != nil {
			return protocol.Resolved{}, err
		}
		// A call that has been given up may have read an attempt that is open, and would end it.
		if err := machine.ConfirmCurrent(ctx); err != nil {
			return protocol.Resolved{}, err
		}
	}
	a.describe(ctx)
	if past.passed != nil {
		a.Passed = past.passed
		return a.Resolved, nil
	}
	var stored protocol.StoredPlan
	found, err := store.GetJSON(ctx, a.store, a.keys().Plan(), &stored)
	if !found && err == nil {
		if err = a.claim(ctx, past); err == nil {
			// The store has just answered, so a short outage is waited out.
			stored, err = machine.RetryStoreFor(a.propose, timeout.StoreForPlan)(ctx, protocol.StoredPlan{Execution: a.Env.Execution, Resolved: a.Resolved})
		}
	}
	// Another call may have been first, of this run or of another.
	if err == nil && !a.Env.Reused && a.Env.Workspace != "" && a.Env.Workspace != stored.Env.Workspace {
		err = machine.Workspace(a.Env.Workspace).Remove(ctx)
	}
	switch {
	case err != nil || stored.Execution == a.Env.Execution:
		return stored.Resolved, err
	case req.Retry != nil:
		return r.begin(ctx, req, plan) // A late write of a refused execution has taken this number.
	default:
		return protocol.Resolved{}, verdict.Newf(result.ExitUsage, "the id %s belongs to an earlier run in %s: choose another", a.Env.RunID, a.Env.Results)
	}
}

func (a *attempt) keys() store.Attempt { return store.AttemptOf(a.Env.RunID, a.Env.Attempt) }

// permitted is the Env that a policy judges.
func (a *attempt) permitted() step.Env {
	env := a.Env
	_ = a.place(&env, a.Plan) // If it fails, it does so again in claim.
	return env
}

// describe adds what people find the run by.
func (a *attempt) describe(ctx context.Context) {
	id, results := a.Env.RunID, a.Env.Results
	a.Link, a.ReportLink = store.Link(results, store.RecordKey(id)), store.Link(results, store.ReportKey(id, "html"))
	a.LogsLink = store.Link(results, string(a.keys()))
	a.UILink = runinfo.Link(os.Getenv("LONGHAUL_UI_URL"), activity.GetInfo(ctx).Namespace, id)
	_, a.Attributes = a.server.facts(ctx)
}

// claim makes all that the plan rests on.
func (a *attempt) claim(ctx context.Context, past history) error {
	if settings := a.Plan.NoRegression; settings != nil && a.Env.Attempt == 1 {
		if err := compare.CheckComparable(ctx, a.store, a.Plan.NewRecord(a.Env.RunID, 1, a.request.Labels, time.Now()), *settings); err != nil {
			return err
		}
	}
	request := a.request
	request.Retry = nil
	if err := store.PutJSON(ctx, a.store, a.keys().Request(), request); err != nil {
		return err
	}
	if err := a.follow(ctx, past); err != nil {
		return err
	}
	if a.Plan.Kind == "" {
		return a.occupy(ctx)
	}
	return nil
}

// propose gives the plan that was stored first. It comes last, so that the workspace
// that a stored plan names has been made.
func (a *attempt) propose(ctx context.Context, mine protocol.StoredPlan) (stored protocol.StoredPlan, err error) {
	if err = store.PutJSON(ctx, a.store, a.keys().Plan(), mine); err == nil {
		_, err = store.GetJSON(ctx, a.store, a.keys().Plan(), &stored)
	}
	return stored, err
}

// occupy makes the attempt's workspace, or takes over the kept one. If no stored plan comes to
// name a new one, a sweep finds it by its claim once the run has ended.
func (a *attempt) occupy(ctx context.Context) (err error) {
	if a.kept != nil {
		a.Env.Workspace, a.Env.Kubernetes, a.Env.Reused = a.kept.Env.Workspace, a.kept.Env.Kubernetes, true
	} else if err = a.place(&a.Env, a.Plan); err != nil {
		return err
	} else if err = machine.Workspace(a.Env.Workspace).Create(); err != nil {
		return err
	}
	w := machine.Workspace(a.Env.Workspace)
	namespace, _ := a.server.facts(ctx)
	err = w.ChangeClaim(ctx, func(claim *machine.Claim) (err error) {
		switch {
		case claim.Env.Attempt >= a.Env.Attempt:
			return nil // An earlier call has taken over the kept one, and the run may be going by now.
		case a.kept == nil:
			err = bundle.Unpack(a.request.Shipment, w.Path("files"))
		case !claim.Kept():
			return verdict.New(result.ExitLost, "the kept cluster was removed just as the retry began")
		default:
			err = errors.Join(w.ForgetSteps(ctx, claim.Ready), w.Processes().Extend(cmp.Or(a.Env.Deadline, time.Now().Add(366*24*time.Hour))))
		}
		for id, carried := range a.carried {
			if figures, ok := carried.(series.Carried); ok {
				err = errors.Join(err, load.Carry(a.Env, id, figures))
			}
		}
		err = errors.Join(err, a.host.NoteSecrets(w, a.kinds, a.Plan, a.request), a.takeInlineSecrets(w))
		*claim = machine.Claim{Env: a.Env, Namespace: namespace, Cluster: a.Plan.Cluster.Kind(), Monitored: a.Plan.Monitor != nil, Ready: claim.Ready}
		return err
	})
	if err != nil && a.kept == nil {
		_ = w.Remove(context.WithoutCancel(ctx)) // If it stays, a sweep takes it for an unfinished one.
	}
	return err
}

// takeInlineSecrets reads the values that the starter withheld from a manifest, if its file is on this machine.
// A worker that refuses code reads no file of a request's choice.
func (a *attempt) takeInlineSecrets(w machine.Workspace) error {
	cluster := a.Plan.KubeRay()
	if cluster == nil || cluster.ManifestOrigin == "" || a.Env.Dir == "" || a.host.Policy.RefuseCode {
		return nil
	}
	content, _ := os.ReadFile(bundle.Locate(a.Env.Dir, cluster.ManifestOrigin)) // The cluster's start says what is missing.
	_, values, err := inline.Split(content)
	if err != nil {
		return err
	}
	return errors.Join(w.NoteSecretTexts(values.Texts()), disk.WriteJSON(w.InlineSecrets(), values))
}
