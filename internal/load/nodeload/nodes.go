// Package nodeload sends a load or a warm-up from several of Ray's nodes at once. A
// job puts an actor on each, which runs longhaul's own binary there.
package nodeload

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// linePrefix marks, in the job's log, what the helper on a node printed.
	linePrefix = "longhaul-node "
	// lostPrefix marks why the job has lost a node.
	lostPrefix = "longhaul-lost "
)

// Sending is the arguments of the program longhaul_nodes.py.
type Sending struct {
	Nodes       []series.Node `json:"nodes"`
	ReserveCPUs float64       `json:"reserve_cpus"`
	PlacedAt    time.Time     `json:"placed_at,omitzero"`
	// ReportLosses has the job go on without a node that it has lost, and leave the verdict to its follower.
	ReportLosses bool `json:"report_losses"`
	// Binary is longhaul's path on a node or, with its Size, in the job's package. Tool is
	// a program that must be on the node.
	Size   int64  `json:"size"`
	Binary string `json:"binary"`
	Tool   string `json:"tool"`
	// Body is the path of the request_body_file, like Binary. It is copied into the helper's folder.
	Body     string `json:"body"`
	BodySize int    `json:"body_size"`
	// Helper is run on a folder in which JobFile holds Job.
	Helper  string        `json:"helper"`
	JobFile string        `json:"job_file"`
	Job     any           `json:"job"`
	Grace   time.Duration `json:"grace_ns"`
}

// Choose picks the nodes, and has a URL that starts with "/" point at each node's
// own proxy. The choice is the same for every step, as long as the cluster is.
func (s *Sending) Choose(ctx context.Context, access rayjob.Access, r *step.Request, spread step.Spread) error {
	client, err := access.Client()
	if err != nil {
		return err
	}
	s.ReserveCPUs = *spread.ReserveCPUs
	needsProxy, began := strings.HasPrefix(string(r.URL), "/"), time.Now()
	policy := poll.Policy{Every: time.Second, Tolerate: timeout.Dashboard, Permanent: verdict.Has, GiveUp: access.Unanswered}
	return policy.Until(ctx, func(ctx context.Context) (bool, error) {
		nodes, err := client.LiveNodes(ctx)
		var status ray.ServeStatus
		if err == nil && needsProxy {
			status, err = client.Serve(ctx)
		}
		if err != nil {
			began = time.Now()
			return false, err
		}
		nodes = slices.DeleteFunc(nodes, func(n ray.Node) bool {
			return n.Resources["CPU"] < s.ReserveCPUs || needsProxy && status.Proxies[n.ID].Status == ""
		})
		withProxy := len(nodes)
		nodes = slices.DeleteFunc(nodes, func(n ray.Node) bool { return needsProxy && status.Proxies[n.ID].Status != "HEALTHY" })
		wanted := cmp.Or(spread.Nodes, min(max(len(nodes), 1), step.MostSenders))
		switch {
		case len(nodes) >= wanted:
			s.Nodes, s.PlacedAt = choose(nodes, wanted), time.Now()
			request.Locate(r, step.Env{ServeURL: "http://" + net.JoinHostPort("127.0.0.1", strconv.Itoa(status.HTTP.Port))})
			return true, nil
		case time.Since(began) <= timeout.LoadNodes:
			return false, nil
		case withProxy >= wanted:
			return false, step.Failed("only %d of the %d nodes needed have a healthy Serve proxy", len(nodes), wanted)
		default:
			proxy := map[bool]string{true: " and a Serve proxy, which only the head and nodes with a replica get"}[needsProxy]
			return false, verdict.Newf(result.ExitNodesTimeout, "only %d of the %d nodes needed have %g CPUs%s",
				withProxy, wanted, s.ReserveCPUs, proxy)
		}
	})
}

// choose prefers the nodes that are likeliest to have a CPU free.
func choose(nodes []ray.Node, count int) (chosen []series.Node) {
	slices.SortFunc(nodes, func(a, b ray.Node) int {
		return cmp.Or(cmp.Compare(b.Resources["CPU"], a.Resources["CPU"]), strings.Compare(a.ID, b.ID))
	})
	for _, node := range nodes[:count] {
		chosen = append(chosen, series.Node{ID: node.ID, IP: node.IP, Name: fmt.Sprintf("the node %.8s (%s)", node.ID, node.IP)})
	}
	return chosen
}

// Provision gives the job the secrets of the headers and, unless the nodes are on this machine,
// a package with the binary and the request_body_file. It has r name a node's copy of
// that file. Files is the folder of the shipped files, in the run's workspace.
func (s *Sending) Provision(job *rayjob.Job, r *step.Request, binary, pinned, files string) error {
	job.Args, job.Env = s, map[string]step.Header{
		// Ray's default of 3 s would kill the job while it awaits its last replies.
		"RAY_JOB_STOP_WAIT_TIME_S": {Text: strconv.Itoa(int(s.Grace.Seconds()) + 10)},
	}
	for _, variable := range r.Secrets() {
		job.Env[variable] = step.Header{Env: variable}
	}
	var body []byte
	if r.RequestBodyFile != "" {
		var err error
		if body, err = request.Body(*r, files); err != nil {
			return err
		}
		s.Body, s.BodySize = request.BodyPath(*r, files), len(body)
		r.RequestBodyFile = request.BodyCopy
	}
	s.Binary = cmp.Or(binary, pinned)
	if job.Access.Local {
		return nil
	}
	program, err := reexec.ForLinux(binary)
	if err != nil {
		return err
	}
	// Steps that need the same package share it.
	job.Package = filepath.Join(filepath.Dir(files), "binary-"+manifest.Digest(binary+s.Body)+".zip")
	s.Binary, s.Size = "longhaul", program.Size()
	contents := map[string]io.Reader{s.Binary: program}
	if s.Body != "" {
		s.Body, contents[request.BodyCopy] = request.BodyCopy, bytes.NewReader(body)
	}
	if disk.Exists(job.Package) {
		return nil
	}
	return writeZip(job.Package, contents)
}

func writeZip(path string, contents map[string]io.Reader) error {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		file, err := archive.Create(name)
		if err != nil {
			return err
		}
		if _, err := io.Copy(file, contents[name]); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return disk.Replace(path, packed.Bytes(), disk.Private)
}
