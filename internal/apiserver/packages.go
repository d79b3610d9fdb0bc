package apiserver

import "github.com/bivyfn/bivy/api"

func (s *server) rebuildPackage(r *request) (any, error) {
	if err := s.checkRebuild(r); err != nil {
		return nil, err
	}
	p, err := s.Store.Rebuild(r.Context(), r.key(api.KindPackage))
	if err != nil {
		return nil, err
	}
	return s.present(p), nil
}

// checkRebuild takes a build as a change of code, since it may fetch other dependencies.
func (s *server) checkRebuild(r *request) error {
	if r.caller.Unlimited() {
		return nil
	}
	p, _, err := s.current(r.Context(), r.key(api.KindPackage))
	if err != nil {
		return err
	}
	return s.checkChanges(r, []api.Change{{Action: api.ActionUpdate, Object: p}})
}
