package cluster

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/ray"
)

func TestTheCapLeavesRoomForEveryReplica(t *testing.T) {
	nodesOf := func(cpus ...float64) (nodes []ray.Node) {
		for i, amount := range cpus {
			nodes = append(nodes, ray.Node{ID: strconv.Itoa(i), Resources: map[string]float64{"CPU": amount}})
		}
		return nodes
	}
	var idle ray.ServeStatus
	assert.Equal(t, 8, replicaCap(nodesOf(1, 16, 16, 16, 16), idle, "a", 1, 30))
	assert.Equal(t, 6, replicaCap(nodesOf(8, 8, 8, 8, 8), idle, "a", 1, 30))
	assert.Equal(t, 1, replicaCap(nodesOf(0, 4, 4), idle, "a", 3, 2))
	assert.Zero(t, replicaCap(nodesOf(2, 2, 2), idle, "a", 3, 2), "two deployments could take the nodes that the third needs")
	assert.Zero(t, replicaCap(nodesOf(2), idle, "a", 1, 3))

	large := ray.Deployment{Replicas: []ray.Replica{{ServeActor: ray.ServeActor{NodeID: "0"}}}}
	large.Config.Actor.CPUs = 4
	busy := ray.ServeStatus{Applications: map[string]ray.Application{"b": {Deployments: map[string]ray.Deployment{"B": large}}}}
	assert.Equal(t, 4, replicaCap(nodesOf(4, 4), busy, "a", 1, 4))
	assert.Equal(t, 2, replicaCap(nodesOf(4, 4), busy, "b", 1, 4), "an app makes room for itself")
}
