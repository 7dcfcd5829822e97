// Package timeout is the table of how long longhaul waits for what it does not control.
// A step's own timeout is in package step, and the pause between two looks is beside its loop.
package timeout

import "time"

// How long a system may fail every call before the run gives up.
const (
	// FirstContact is for a cluster that has never answered, where a wrong address is the likely cause.
	FirstContact = 20 * time.Second
	// Dashboard is long, since a job goes on meanwhile and a head may be restarting.
	Dashboard = 15 * time.Minute
	// DashboardOnCancel is shorter, since somebody waits for the run to end.
	DashboardOnCancel = time.Minute
	// Kubernetes is for a call that the run cannot do without. It outlasts a restart of the API server.
	Kubernetes = 5 * time.Minute
	// Inject is for a fault that has begun, whose victim must then be hit.
	Inject = Kubernetes
	// ClusterWatch is for a run that only watches its cluster, and so can go on blind.
	ClusterWatch = 30 * time.Minute
	// Temporal is for a command that follows a run, which goes on meanwhile.
	Temporal = 15 * time.Minute
	// Store is brief, so that a wrong --results shows at once.
	Store = 5 * time.Second
	// StoreForPlan is for a store that has just answered, so that its failure is no wrong address.
	StoreForPlan = time.Minute
	// StoreDuringStep is for the steps in which hours of work are at stake.
	StoreDuringStep = 5 * time.Minute
	// BucketAtEnd is long, since a run whose result is not saved cannot pass.
	BucketAtEnd = 30 * time.Minute
	// FolderAtEnd is short, since a folder's faults seldom pass by themselves.
	FolderAtEnd = 20 * time.Second
)

// How long something may take.
const (
	// S3Connect is for a connection to a bucket. The SDK by itself would wait for a silent server for ever.
	S3Connect = 5 * time.Second
	// S3Answer is for the headers of a reply, and leaves time to try again within S3Call.
	S3Answer = 15 * time.Second
	// S3Call is for one request with its retries, which may carry some megabytes.
	S3Call = 90 * time.Second
	// TemporalDial is for a command's first connection, where a wrong address is the likely cause.
	TemporalDial = 30 * time.Second
	// CodecCall is for one request to a codec server.
	CodecCall = 10 * time.Second
	// KubernetesCall bounds one request, so that a connection that hangs counts as a failure.
	KubernetesCall = 20 * time.Second
	// DashboardCall is long, since Serve's first deployment starts its controller within the call.
	DashboardCall = 3 * time.Minute
	// MonitorCall is for one of the monitor's requests, after which it counts as silence.
	MonitorCall = 15 * time.Second
	// MonitorLastCall and MonitorEvidence keep the last look at a run that has failed from holding up its verdict.
	MonitorLastCall, MonitorEvidence = 4 * time.Second, 8 * time.Second
	// MonitorRecovery is for a cluster that is not well when the steps end. It covers a replica's start.
	MonitorRecovery = 40 * time.Second
	// MonitorEnd is for the whole of the last look, which takes longer on a starved machine.
	MonitorEnd = 6 * time.Minute
	// FaultCall is for one act on a fault's target, which on an attached cluster is a job.
	FaultCall = 90 * time.Second
	// Operator is for KubeRay to make a cluster's first pod. After that it is taken to be absent.
	Operator = time.Minute
	// NodeJoin lets a node that is starting join, although nothing has announced it.
	NodeJoin = 15 * time.Second
	// LastLook and StoreInCleanup keep the gathering of evidence from holding up a cleanup.
	LastLook, StoreInCleanup = time.Minute, 10 * time.Second
	// NodeNotReady is for a node that Kubernetes has declared so. It evicts the pods only after five minutes.
	NodeNotReady = time.Minute
	// OperatorDownload is for fetching and building KubeRay's manifests.
	OperatorDownload = 5 * time.Minute
	// KubernetesRemoval is for a run's objects, whose pods and finalizers may each take minutes.
	KubernetesRemoval = 7 * time.Minute
	// Detach is for each part of leaving an attached cluster. It outlasts a graceful stop of Serve.
	Detach = 6 * time.Minute
	// NodeScaleUp is for an autoscaler that has promised a node: a cloud machine has to boot.
	NodeScaleUp = 10 * time.Minute
	// LoadPodStart is for a load's pods, which may need a new node and an image.
	LoadPodStart = 10 * time.Minute
	// LoadPodSilence is for a load's pods that run, with a log that can be read, and print no sample.
	LoadPodSilence = time.Minute
	// LoadPodEnd is for their last samples, after the window and its grace.
	LoadPodEnd = 2 * time.Minute
	// LoadPodLog is for one reading of the rest of their log, which may be hours behind.
	LoadPodLog = time.Minute
	// LoadPodJournal is for the samples that a rotation took from that log, which may be those of days.
	LoadPodJournal = 10 * time.Minute
	// LoadNodes is for enough of Ray's nodes to qualify as senders.
	LoadNodes = time.Minute
	// JobLog is for the log of a job that has ended. If Ray still fails to give it, it went with its node.
	JobLog = time.Minute
	// Kill is for processes to be gone after SIGKILL, which one that waits for a disk puts off.
	Kill = 20 * time.Second
	// Install is for one tool or environment, which for Ray is some hundred megabytes.
	Install = 30 * time.Minute
	// EmbeddedStart is for the embedded server, which may have a large database to open.
	EmbeddedStart = time.Minute
)

// How long a process goes on with nobody asking for it.
const (
	// RunLease is for the processes of a run with no deadline. It outlasts the replacement of a worker.
	RunLease = time.Hour
	// UnclaimedWorkspace is for a folder that names no run. It outlasts every try of the activity that makes one.
	UnclaimedWorkspace = time.Hour
	// EmbeddedLease lets commands that follow each other share one embedded server.
	EmbeddedLease = 12 * time.Second
)
