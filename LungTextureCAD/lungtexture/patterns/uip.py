"""The categories of usual interstitial pneumonia on CT. Only a reader gives one."""

from lungtexture.i18n import later

UIP_CATEGORIES = {
    "uip": later._("UIP pattern"),
    "probable-uip": later._("Probable UIP pattern"),
    "indeterminate": later._("Indeterminate for UIP"),
    "alternative": later._("Findings suggestive of an alternative diagnosis"),
}
