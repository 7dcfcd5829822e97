package manifest

import corev1 "k8s.io/api/core/v1"

// unprivilegedUser is the user of Ray's and Locust's own images. Redis runs as any.
const unprivilegedUser = 1000

// securityContext meets the `restricted` Pod Security level. It is nil where the namespace asks
// for less, since an image of the user's may need its own user, or root.
func (r Run) securityContext() *corev1.SecurityContext {
	if !r.Restricted {
		return nil
	}
	return &corev1.SecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(unprivilegedUser)), AllowPrivilegeEscalation: new(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}
