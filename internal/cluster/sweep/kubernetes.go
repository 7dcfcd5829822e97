package sweep

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

// sweepKubernetes finds the objects that have no workspace here: after a cleanup that
// failed, or of a machine that is gone.
func (s *sweep) sweepKubernetes(ctx context.Context) error {
	places := map[step.Kubernetes]bool{}
	for _, namespace := range s.request.Namespaces {
		places[step.Kubernetes{Context: s.request.Context, Namespace: namespace}] = true
	}
	if len(places) == 0 && (s.request.Context != "" || s.request.Expired && kuberay.Configured()) {
		places[step.Kubernetes{Context: s.request.Context}] = true
	}
	for _, run := range s.closed {
		for _, pin := range s.pinsOf(ctx, run) {
			if s.Host.Policy.PermitInput(pin) != nil { // It is from the store, and a kubeconfig can name a program.
				continue
			}
			s.pinned[pin.Name] = true
			// Another machine's kubeconfig may have other names for the same cluster.
			for _, here := range []step.Kubernetes{pin, {Server: pin.Server}} {
				if kuberay.Reaches(here) {
					places[step.Kubernetes{Kubeconfig: here.Kubeconfig, Context: here.Context, Namespace: pin.Namespace}] = true
					break
				}
			}
		}
	}
	seen := map[string]bool{}
	for place := range places {
		owners, err := kuberay.ListOwners(ctx, place)
		if err != nil {
			s.complain(strings.TrimSpace("the Kubernetes namespace "+place.Namespace), err)
		}
		for _, owner := range owners {
			name := owner.Place.Namespace + "/" + owner.Name
			if abandoned, err := s.isAbandoned(ctx, owner); err != nil {
				return err
			} else if abandoned && !seen[name] {
				seen[name] = true
				s.act(protocol.SweptItem{Run: owner.RunID, Kind: "kubernetes", Name: name}, func() error { return owner.Destroy(ctx) })
			}
		}
	}
	return nil
}

// pinsOf gives the places of a run's attempts, as far as its record and the store tell.
func (s *sweep) pinsOf(ctx context.Context, run runinfo.Run) (pins []step.Kubernetes) {
	if e := run.Record.Environment; e["kubernetes_name"] != "" {
		pins = append(pins, step.Kubernetes{Server: e["kubernetes_server"], Namespace: e["kubernetes_namespace"], Name: e["kubernetes_name"]})
	}
	plan, from, stored := s.planOf(ctx, run)
	for attempt := run.Record.Attempt; stored && plan.Plan.Kubernetes && attempt > 0; attempt-- {
		var earlier protocol.StoredPlan
		// A plan that cannot be read now is read by the next sweep.
		_, _ = store.GetJSON(ctx, from, store.AttemptOf(run.Record.ID, attempt).Plan(), &earlier)
		if earlier.Env.Kubernetes != nil {
			pins = append(pins, *earlier.Env.Kubernetes)
		}
	}
	return pins
}

// isAbandoned is asked after the ConfigMap was listed. A workspace is made before its
// ConfigMap, so one that is missing now will not come.
func (s *sweep) isAbandoned(ctx context.Context, owner kuberay.OwnerConfigMap) (bool, error) {
	claims, claimsErr := s.Host.Claims()
	name, nameErr := s.Host.Home.Machine()
	if err := errors.Join(claimsErr, nameErr); err != nil {
		return false, verdict.OfMachine(err)
	}
	if s.own && owner.Machine != manifest.Digest(name) && !s.pinned[owner.Name] {
		return false, nil
	}
	if !s.concerns(owner.RunID) || s.Host.Policy.PermitInput(step.Namespace(owner.Place.Namespace)) != nil ||
		slices.ContainsFunc(claims, func(c machine.Claim) bool { return c.Env.Kubernetes != nil && c.Env.Kubernetes.Name == owner.Name }) {
		return false, nil
	}
	run, err := s.look(ctx, owner.RunID)
	if err != nil || run != nil && run.Open {
		return false, err
	}
	if run != nil && run.Record.Environment["kubernetes_name"] == owner.Name {
		kept := run.Record.Kept
		return kept == nil || time.Now().After(kept.Until) || s.request.Run != "", nil
	}
	mine := owner.Machine == manifest.Digest(name)
	return mine || s.pinned[owner.Name] || s.request.Expired && !owner.Expires.IsZero() && time.Now().After(owner.Expires), nil
}
