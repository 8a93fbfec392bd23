"""Object detection: priors, box coding, matching, suppression, RoI pooling, losses and mAP."""
