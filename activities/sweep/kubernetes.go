package sweep

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/activities/kube"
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
	if len(places) == 0 && (s.request.Context != "" || s.request.Expired && kube.Configured()) {
		places[step.Kubernetes{Context: s.request.Context}] = true
	}
	for _, run := range s.closed {
		for _, pin := range s.pinsOf(ctx, run) {
			if s.Host.Policy.PermitInput(pin) != nil { // It is from the store, and a kubeconfig can name a program.
				continue
			}
			// Another machine's kubeconfig may have other names for the same cluster.
			for _, here := range []step.Kubernetes{pin, {Server: pin.Server}} {
				if s.pinned[pin.Name] = true; kube.Reaches(here) {
					places[step.Kubernetes{Kubeconfig: here.Kubeconfig, Context: here.Context, Namespace: pin.Namespace}] = true
					break
				}
			}
		}
	}
	seen := map[string]bool{}
	for place := range places {
		anchors, err := kube.Anchors(ctx, place)
		if err != nil {
			s.complain(strings.TrimSpace("the Kubernetes namespace "+place.Namespace), err)
		}
		for _, anchor := range anchors {
			name := anchor.Place.Namespace + "/" + anchor.Name
			if abandoned, err := s.isAbandoned(ctx, anchor); err != nil {
				return err
			} else if abandoned && !seen[name] {
				seen[name] = true
				s.act(protocol.SweptItem{Run: anchor.RunID, Kind: "kubernetes", Name: name}, func() error { return anchor.Remove(ctx) })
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
		if _, _ = store.GetJSON(ctx, from, store.AttemptOf(run.Record.ID, attempt).Plan(), &earlier); earlier.Env.Kubernetes != nil {
			pins = append(pins, *earlier.Env.Kubernetes)
		}
	}
	return pins
}

// isAbandoned is asked after the anchor was listed. A workspace is made before its
// anchor, so one that is missing now will not come.
func (s *sweep) isAbandoned(ctx context.Context, anchor kube.Anchor) (bool, error) {
	claims, claimsErr := s.Host.Claims()
	name, nameErr := s.Host.Home.Machine()
	if err := errors.Join(claimsErr, nameErr); err != nil {
		return false, verdict.OfMachine(err)
	}
	if s.own && anchor.Owner != manifest.Digest(name) && !s.pinned[anchor.Name] {
		return false, nil
	}
	if !s.concerns(anchor.RunID) || s.Host.Policy.PermitInput(step.Namespace(anchor.Place.Namespace)) != nil ||
		slices.ContainsFunc(claims, func(c machine.Claim) bool { return c.Env.Kubernetes != nil && c.Env.Kubernetes.Name == anchor.Name }) {
		return false, nil
	}
	run, err := s.look(ctx, anchor.RunID)
	if err != nil || run != nil && run.Open {
		return false, err
	}
	if run != nil && run.Record.Environment["kubernetes_name"] == anchor.Name {
		kept := run.Record.Kept
		return kept == nil || time.Now().After(kept.Until) || s.request.Run != "", nil
	}
	mine := anchor.Owner == manifest.Digest(name)
	return mine || s.pinned[anchor.Name] || s.request.Expired && !anchor.Expires.IsZero() && time.Now().After(anchor.Expires), nil
}
