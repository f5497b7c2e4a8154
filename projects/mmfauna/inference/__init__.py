"""From images and videos to poses with identities."""
