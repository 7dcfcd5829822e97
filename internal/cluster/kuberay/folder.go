package kuberay

import (
	"path/filepath"

	"github.com/longhaul-tests/longhaul/internal/kube"
)

const (
	siteFile      = "site.json"
	addressesFile = "gateway.json"
)

// Folder holds what a run keeps of Kubernetes, in its workspace.
type Folder string

// Site is the path of the kube.Site.
func (f Folder) Site() string { return filepath.Join(string(f), siteFile) }

// Token is the path of the token that the gateway asks of the dashboard's clients.
func (f Folder) Token() string { return filepath.Join(string(f), "token") }

// Addresses is the path of the gateway's Addresses, once it listens.
func (f Folder) Addresses() string { return filepath.Join(string(f), addressesFile) }

// Deployed is the path of a file that exists once the cluster has had apps.
func (f Folder) Deployed() string { return filepath.Join(string(f), "deployed") }

// Growing is the path of a file that exists while a step scales the cluster.
func (f Folder) Growing() string { return filepath.Join(string(f), "growing") }

// Archive holds the logs and events.
func (f Folder) Archive() kube.Archive { return kube.Archive(filepath.Join(string(f), "logs")) }
